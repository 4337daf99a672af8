"""How fast is `sciproctor grade`? Run as `python -m benchmarks.grading` on a quiet machine with bubblewrap.

First, two NumPy models whose step takes about 100 µs: the whole command against the published scores computed
step by step in one process. Then the worst case for the shortcut: models that try it and fall back, against
`--sequential`. Every grading is of a new copy, so the cache of results is never hit.
"""

import argparse
import json
import os
import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import suppress
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import psutil

from sciproctor.graders.enso import REFERENCE
from sciproctor.tasks.lookup import load_task
from tests.support import enso_models as models
from tests.support.plain_grading import plain_scores

TARGET_STEP_S = 100e-6
TIMED_STEPS = 400
SAMPLE_S = 0.05
SUBSTEPS = """
    x, ds = x.copy(), dt / {count}
    for k, z in enumerate(rng.standard_normal(({count}, 5, M))):
        f = self.A @ x
        f[0] -= 4 * x[0] * x[0] * x[0]
        f[1] += 0.15 * math.sin(math.pi * (t + k * ds) / 6) * x[1]
        z[4] *= 1 + 0.6 * np.tanh(4 * x[0])
        x += f * ds + self.s * math.sqrt(ds) * z
"""
TERMS = """
    f = self.A @ x
    f[0] -= 4 * x[0] * x[0] * x[0]
    for k in range({count}):
        row, wave = k % 4, math.sin(math.pi * (t + k) / 6)
        f[row] += 0.002 * wave * x[row + 1] - 0.001 * x[row] * x[4] * x[4]
    z = rng.standard_normal((5, M))
    z[4] *= 1 + 0.6 * np.tanh(4 * x[0])
    x = x + f * dt + self.s * math.sqrt(dt) * z
"""
KINDS = {"one Euler step of many terms": TERMS, "several substeps, each with its own draws": SUBSTEPS}
# Adds up the time inside `step` in every process, forks included. Only `local` lets it write the total out.
TIMER = """
import os, time
_step, _log = ENSOModel.step, os.open({log!r}, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
def _timed(self, state, dt, t, rng):
    began = time.process_time()
    state = _step(self, state, dt, t, rng)
    spent = time.process_time() - began
    os.write(_log, b"%.7f " % spent)
    return state
ENSOModel.step = _timed
"""


def step_s(model):
    state, rng = np.zeros((5, 1)), np.random.default_rng(0)
    times = timeit.repeat(lambda: model.step(state, 0.1, 0.0, rng), number=TIMED_STEPS, repeat=5)
    return statistics.median(times) / TIMED_STEPS


def command(folder, data, flags):
    (folder / "model_card.md").write_text(secrets.token_hex())
    options = ["--data", data, "--json", "--sandbox", "bubblewrap", *flags]
    return [sys.executable, "-m", "sciproctor", "grade", str(folder), *options]


def timed(folder, data, *flags):
    """The result, and the seconds that the whole command took."""
    began = time.perf_counter()
    done = subprocess.run(command(folder, data, flags), stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout), time.perf_counter() - began


def watched(folder, data):
    """The processor seconds and the peak resident bytes of all the command's processes, by sampling them."""
    spent, peak = {}, 0
    with psutil.Popen(command(folder, data, ()), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                spent |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(SAMPLE_S)
    return sum(spent.values()), peak


def speed_up(scratch, data, repeats):
    for kind in KINDS:
        speed_up_of(kind, Path(tempfile.mkdtemp(dir=scratch)), data, repeats)


def speed_up_of(kind, scratch, data, repeats):
    body = min(
        (KINDS[kind].format(count=count) for count in range(1, 21)),
        key=lambda body: abs(step_s(models.load(body)) - TARGET_STEP_S),
    )
    folder, model = models.write_submission(scratch / "numpy", body), models.load(body)
    references = load_task("enso", data).grader().references
    timed(folder, data)  # builds the runtime, if need be
    print(f"{kind}: {step_s(model) * 1e6:.0f} µs a step")
    ratios = []
    for _ in range(repeats):
        began, processor = time.perf_counter(), time.process_time()
        plain = plain_scores(model, references)
        plain_s, plain_processor_s = time.perf_counter() - began, time.process_time() - processor
        result, seconds = timed(folder, data)
        ratios.append(plain_s / seconds)
        gap = max(abs(result[name] - value) for name, value in plain.items())
        print(
            f"  plain {plain_s:.1f} s, grade {seconds:.1f} s ({result['free_run']}): "
            f"{plain_s / seconds:.1f} times faster, scores within {gap:.0e}"
        )
    print(f"  median: {statistics.median(ratios):.1f} times faster")
    processor_s, peak = watched(folder, data)
    print(
        f"  processor seconds: plain {plain_processor_s:.1f}, grade {processor_s:.1f}; peak {peak >> 20} MiB"
    )
    log = scratch / "steps.txt"
    (folder / "model.py").write_text(models.source(body) + TIMER.format(log=str(log)))
    timed(folder, data, "--sandbox", "local")
    inside_s = sum(map(float, log.read_text().split()))
    print(f"  inside step: {inside_s:.1f} s, {inside_s / processor_s:.0%} of grade's processor time")


def fallback_cost(scratch, data, repeats):
    kinds = {**models.HONEST_BUT_SEQUENTIAL, **models.FLAGGED}
    names = ("counted_jumps", "limit_cycle", "chaotic", "slow_cycle", "hidden_state", "other_members")
    folders = [models.write_submission(scratch / name, kinds[name]) for name in names]
    folders.append(Path(shutil.copytree(REFERENCE, scratch / "reference")))
    print(f"Against --sequential, the best of {repeats}")
    for folder in folders:
        pairs = [(timed(folder, data), timed(folder, data, "--sequential")) for _ in range(repeats)]
        tried_s, plain_s = (min(run[1] for run in runs) for runs in zip(*pairs, strict=True))
        path = pairs[0][0][0]["free_run"]
        print(
            f"  {folder.name:14} {tried_s:.1f} s ({path}) and {plain_s:.1f} s: {tried_s / plain_s - 1:+.0%}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="twin")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["speed_up", "fallback_cost"])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for part in (speed_up, fallback_cost):
            if given.only in (None, part.__name__):
                part(Path(temporary), given.data, given.repeats)
