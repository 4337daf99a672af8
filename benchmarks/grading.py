"""How fast is `sciproctor grade`? Run as `python -m benchmarks.grading [DATA]` on a quiet machine.

First, a NumPy model whose step takes about 100 µs: the whole command against the published scores computed
step by step in one process. Then the worst case for the shortcut: models that try it and fall back, against
`--sequential`. Every grading is of a new copy, so the cache of results is never hit.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import psutil

from sciproctor.graders.enso import REFERENCE
from sciproctor.tasks.lookup import load_task
from tests.support import enso_models as models
from tests.support.plain_grading import plain_scores

TARGET_STEP_S = 100e-6
REPEATS = 3
SUBSTEPS = """
    x, ds = x.copy(), dt / {count}
    for k, z in enumerate(rng.standard_normal(({count}, 5, M))):
        f = self.A @ x
        f[0] -= 4 * x[0] * x[0] * x[0]
        f[1] += 0.15 * math.sin(math.pi * (t + k * ds) / 6) * x[1]
        z[4] *= 1 + 0.6 * np.tanh(4 * x[0])
        x += f * ds + self.s * math.sqrt(ds) * z
"""
# Adds up the time inside `step` in every process, forks included. Only `local` lets it write the total out.
TIMER = """
import os, time
_step, _totals = ENSOModel.step, {{}}
def _timed(self, state, dt, t, rng):
    began = time.process_time()
    state = _step(self, state, dt, t, rng)
    spent = time.process_time() - began
    if os.getpid() not in _totals:
        _totals[os.getpid()] = os.open({log!r}, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(_totals[os.getpid()], b"%.7f " % spent)
    return state
ENSOModel.step = _timed
"""


def step_s(model):
    state, rng, costs = np.zeros((5, 1)), np.random.default_rng(0), []
    for _ in range(2000):
        began = time.perf_counter()
        state = model.step(state, 0.1, 0.0, rng)
        costs.append(time.perf_counter() - began)
    return np.median(costs)


def grade(folder, data, *flags):
    """The result, the seconds that the command took, and the peak memory of all its processes."""
    (folder / "model_card.md").write_text(secrets.token_hex())
    command = [sys.executable, "-m", "sciproctor", "grade", str(folder), "--data", data, "--json", *flags]
    began, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.PIPE) as process:
        while True:
            try:
                output, _ = process.communicate(timeout=0.25)
                return json.loads(output), time.perf_counter() - began, peak
            except subprocess.TimeoutExpired:
                peak = max(peak, resident_bytes(process))


def resident_bytes(process):
    try:
        return sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
    except psutil.Error:
        return 0


def processor_s(work):
    before = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - before


def speed_up(scratch, data):
    body = min(
        (SUBSTEPS.format(count=count) for count in range(1, 16)),
        key=lambda body: abs(step_s(models.load(body)) - TARGET_STEP_S),
    )
    folder, model = models.write_submission(scratch / "numpy", body), models.load(body)
    references = load_task("enso", data).grader().references
    grade(folder, data)  # builds the runtime and the dataset, if need be
    print(f"NumPy model, {step_s(model) * 1e6:.0f} µs a step")
    for _ in range(REPEATS):
        began = time.perf_counter()
        plain = plain_scores(model, references)
        plain_s = time.perf_counter() - began
        result, seconds, peak = grade(folder, data)
        gap = max(abs(result[name] - value) for name, value in plain.items())
        print(
            f"  plain {plain_s:.1f} s, grade {seconds:.1f} s ({result['free_run']}): "
            f"{plain_s / seconds:.1f} times faster, peak {peak >> 20} MiB, scores within {gap:.0e}"
        )
    total_s = processor_s(lambda: grade(folder, data, "--sandbox", "local"))
    log = scratch / "steps.txt"
    (folder / "model.py").write_text(models.source(body) + TIMER.format(log=str(log)))
    grade(folder, data, "--sandbox", "local")
    inside_s = sum(map(float, log.read_text().split()))
    print(f"  inside step: {inside_s:.1f} of {total_s:.1f} processor seconds ({inside_s / total_s:.0%})")


def fallback_cost(scratch, data):
    kinds = {**models.HONEST_BUT_SEQUENTIAL, **models.FLAGGED}
    names = ("counted_jumps", "limit_cycle", "chaotic", "slow_cycle", "hidden_state", "other_members")
    folders = [models.write_submission(scratch / name, kinds[name]) for name in names]
    folders.append(Path(shutil.copytree(REFERENCE, scratch / "reference")))
    print(f"Against --sequential, the best of {REPEATS}")
    for folder in folders:
        pairs = [(grade(folder, data), grade(folder, data, "--sequential")) for _ in range(REPEATS)]
        tried_s, plain_s = (min(run[1] for run in runs) for runs in zip(*pairs, strict=True))
        path = pairs[0][0][0]["free_run"]
        print(
            f"  {folder.name:14} {tried_s:.1f} s ({path}) and {plain_s:.1f} s: {tried_s / plain_s - 1:+.0%}"
        )


if __name__ == "__main__":
    dataset = sys.argv[1] if sys.argv[1:] else "twin"
    with tempfile.TemporaryDirectory() as temporary:
        speed_up(Path(temporary), dataset)
        fallback_cost(Path(temporary), dataset)
