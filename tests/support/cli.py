"""Running the real command, as a user does."""

import json
import os
import subprocess
import sys

COMMAND = [sys.executable, "-m", "sciproctor"]


def sciproctor(*arguments, status=0, env=None, cwd=None, timeout=500):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        timeout=timeout,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def sciproctor_json(*arguments, **options):
    return json.loads(sciproctor(*arguments, "--json", **options).stdout)
