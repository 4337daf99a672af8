"""Picking a backend by name."""

from sciproctor.core.errors import SandboxUnavailable
from sciproctor.core.registry import load_plugin
from sciproctor.sandbox.base import Sandbox

PREFERENCE = ("docker", "bubblewrap", "apptainer")


def choose_backend(name: str, *, trusted: bool = False) -> type[Sandbox]:
    """The backend called `name`, if it can run here.

    `auto` is the first isolating one that can. It falls back on `local` only for `trusted` code.
    """
    if name != "auto":
        backend: type[Sandbox] = load_plugin("sandbox", name, Sandbox)
        backend.probe()
        return backend
    reasons = []
    for candidate in PREFERENCE:
        try:
            return choose_backend(candidate)
        except SandboxUnavailable as error:
            reasons.append(f"  {error}\n")
    if trusted:
        return choose_backend("local")
    raise SandboxUnavailable(
        f"no isolating sandbox can run here:\n{''.join(reasons)}"
        "To run this code on your machine with no isolation at all, pass --sandbox local."
    )
