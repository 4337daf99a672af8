"""How long does a new user wait for `make demo`? Run as `python -m benchmarks.demo`, in a git checkout.

Its two commands are timed here and in the first release, each with a cache that holds nothing but the
sandbox's Python environment, which is installed and not timed. Exits with 1 if they take over half as long.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sciproctor.core.files import cache_dir
from sciproctor.sandbox.runtime import runtime_folder

ROOT = Path(__file__).parent.parent
FIRST_RELEASE = "d1639a2"
MOST_SHARE = 0.5


def wait_s(source):
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch, "cache")
        cache.mkdir()
        (cache / "runtimes").symlink_to(cache_dir() / "runtimes")
        environment = os.environ | {"PYTHONPATH": str(source), "SCIPROCTOR_CACHE": str(cache)}

        def python(*arguments):
            subprocess.run(
                [sys.executable, *arguments], cwd=scratch, env=environment, check=True, capture_output=True
            )

        python("-m", "compileall", "-q", source / "sciproctor")
        python("-c", "from sciproctor.sandbox.runtime import runtime_folder; runtime_folder()")
        began = time.monotonic()
        sandbox = "--sandbox", "bubblewrap"
        python("-m", "sciproctor", "run", "--agent", "baseline", "--data", "twin", "--out", "demo", *sandbox)
        python("-m", "sciproctor", "report", "demo")
        return time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    runtime_folder()
    with tempfile.TemporaryDirectory() as first:
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "sciproctor"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", first], input=archive, check=True)
        pairs = [(wait_s(ROOT), wait_s(Path(first))) for _ in range(repeats)]
    print("Each pair:", ", ".join(f"{now:.1f} s against {then:.1f} s" for now, then in pairs))
    now, then = (statistics.median(seconds) for seconds in zip(*pairs, strict=True))
    print(f"{now:.1f} s, and {then:.1f} s in the first release: {now / then:.2f} of it")
    return now / then <= MOST_SHARE


if __name__ == "__main__":
    sys.exit(not main())
