"""How long does `sciproctor simplify` take? Run as `python -m benchmarks.simplify` on a quiet machine.

Two models, each built on one mechanism and graded on a world that it simulated. The target is 3 minutes each.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sciproctor.core.files import cache_dir
from sciproctor.sandbox.choose import choose_backend
from tests.support.enso_models import write_submission
from tests.support.mechanisms import MECHANISMS, write_world

TARGET_S = 180


def measure(scratch, family):
    """Whether the verdict is right and in time."""
    model = write_submission(scratch / "model", MECHANISMS[family])
    world = write_world(scratch / "world", MECHANISMS[family])
    command = [sys.executable, "-m", "sciproctor", "simplify", model, "--data", world, "--json"]
    began = time.perf_counter()
    found = json.loads(subprocess.run(command, cwd=scratch, stdout=subprocess.PIPE, check=True).stdout)
    seconds = time.perf_counter() - began
    scores = ", ".join(f"{each['family']} {each['composite']:.4f}" for each in found["reductions"])
    print(f"{family}: {seconds:.0f} s, verdict {found['family']}")
    print(f"  original {found['original']['composite']:.4f}, {scores}")
    return found["family"] == family and seconds < TARGET_S


if __name__ == "__main__":
    choose_backend("auto").prepare()
    with tempfile.TemporaryDirectory(dir=cache_dir()) as temporary:
        Path(temporary, "runtimes").symlink_to(cache_dir() / "runtimes")
        os.environ["SCIPROCTOR_CACHE"] = temporary  # with the runtime, but no results
        passed = [measure(Path(temporary) / family, family) for family in MECHANISMS]
    sys.exit(not all(passed))
