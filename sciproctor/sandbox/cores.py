"""Giving a sandbox cores of its own, where there is no CPU quota to give it."""

import math
import random
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress


class CoreClaim:
    """Cores that no other sandbox on this machine is pinned to; or none, if too few are free or none spare.

    A core is claimed by binding an abstract socket, which the kernel releases however the harness ends.
    """

    def __init__(self, cpus: float, usable: Sequence[int]) -> None:
        self._held: dict[int, socket.socket] = {}
        wanted = math.ceil(cpus)
        if sys.platform != "linux" or not 0 < wanted < len(usable):  # only Linux pins processes
            return
        # From a random core on, since harnesses in different containers cannot see each other's claims.
        first = random.SystemRandom().randrange(len(usable))
        for core in [*usable[first:], *usable[:first]]:
            with socket.socket(socket.AF_UNIX) as claim, suppress(OSError):
                claim.bind(f"\0sciproctor-core-{core}")
                self._held[core] = claim.dup()
            if len(self._held) == wanted:
                return
        self.release()

    @property
    def cores(self) -> list[int]:
        return list(self._held)

    def release(self) -> None:
        while self._held:
            self._held.popitem()[1].close()
