"""How much faster than the published way is grading? Run as `python -m benchmarks.grading`, with bubblewrap.

The plain grader scores one model after another in this process. Ours grades a run of different checkpoints,
and one submission exactly and with `--quick`. The model is NumPy, and its step takes about 100 µs.
Processor time is the whole machine's, so nothing else may run. Exits with 1 if a target is missed.
"""

import argparse
import json
import os
import secrets
import sys
import tempfile
import threading
import time
import timeit
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import psutil

import sciproctor as sp
from sciproctor.core.trees import Tree
from sciproctor.graders.calls import Worker
from sciproctor.record import events as ev
from sciproctor.record.folder import RunInfo
from sciproctor.record.log import EventLog
from sciproctor.record.settings import RunSettings
from tests.support import enso_models as models
from tests.support.plain_grading import plain_scores

TARGET_STEP_S = 100e-6
NEAR_THE_BEST = 5
LEAST_SPEEDUP, LEAST_SHARE_IN_STEP, MOST_BYTES = 7, 0.8, 1.5e9
OPTIONS = {"sandbox": "bubblewrap", "progress": False}
STEP = """
    f[0] -= 4 * x[0] * x[0] * x[0]
    for k in range({terms}):
        row, wave = k % 4, math.sin(math.pi * (t + k) / 6)
        f[row] += 0.002 * wave * x[row + 1] - 0.001 * x[row] * x[4] * x[4]
    z = rng.standard_normal((5, M))
    z[4] *= 1 + 0.6 * np.tanh(4 * x[0])
    x = x + f * dt + g * z
"""
# The sum is kept in the worker's own module, since a model that keeps anything is never estimated.
# Its memory is shared with the audit's forks, whose steps count too.
STOPWATCH = """
import mmap, sys, time

worker, untimed = sys.modules["__main__"], ENSOModel.step
worker.step_s, encode = memoryview(mmap.mmap(-1, 8)).cast("d"), worker.encode
worker.encode = lambda answer: encode({**answer, "step_s": worker.step_s[0]})

def timed(self, state, dt, t, rng):
    began = time.thread_time()
    state = untimed(self, state, dt, t, rng)
    worker.step_s[0] += time.thread_time() - began
    return state

ENSOModel.step = timed
"""


def step_s(body):
    model, state, rng = models.load(body), np.zeros((5, 1)), np.random.default_rng(0)
    return min(timeit.repeat(lambda: model.step(state, 0.1, 0.0, rng), number=200, repeat=30)) / 200


def submission(body, coupling=1.0, noise=1.0, stopwatch=""):
    drift = np.array(models.DRIFT) * (coupling + (1 - coupling) * np.eye(5))
    params = {"drift": drift.tolist(), "noise": [noise * each for each in models.NOISE]}
    code = f"{models.source(body)}{stopwatch}# {secrets.token_hex()}, so that no cache has it\n"
    return Tree({"model.py": code.encode(), "params.json": json.dumps(params).encode()})


def recorded_run(folder, body, count):
    """Poor checkpoints that slowly improve, and among them a few good ones, of which the final is one."""
    agent = sp.AgentSettings(name="native", scaffold="native")
    info = RunInfo(
        id="benchmark",
        created="2026-01-01T00:00:00Z",
        settings=RunSettings(task="enso", data="twin", agent=agent, sandbox="bubblewrap"),
        dataset=sp.load_task("enso", "twin").grader().dataset,
        phases=["modeling"],
        isolated=True,
        versions={},
        hashes={},
    )
    run, good = sp.RunFolder.create(folder, info), range(count, 0, -count // 10)[:NEAR_THE_BEST]
    with EventLog(run.path) as log:
        log.append(ev.HarnessStarted())
        for number in range(1, count + 1):
            share = number / count
            changes = {"noise": 1.02 - share / 50} if number in good else {"coupling": 0.1 + share / 3}
            (tree := submission(body, **changes, stopwatch=STOPWATCH)).write(run.checkpoint(number))
            log.append(ev.Checkpoint(number=number, digest=tree.digest(), model_digest=tree.digest()))
    return run


@contextmanager
def measured():
    """Its wall time, the machine's processor time, that inside `step`, and the most memory in use."""
    found, ended, in_step = SimpleNamespace(bytes=0), threading.Event(), {}
    receive = Worker._receive

    async def noting(worker):
        answer = await receive(worker)
        in_step[vars(worker).setdefault("name", object())] = answer.get("step_s", 0.0)
        return answer

    def watch():
        while not ended.wait(2):
            with suppress(psutil.Error):
                family = [psutil.Process(), *psutil.Process().children(recursive=True)]
                found.bytes = max(found.bytes, sum(each.memory_info().rss for each in family))

    def busy_s():
        times = psutil.cpu_times()
        return times.user + times.nice + times.system + times.irq + times.softirq

    threading.Thread(target=watch, daemon=True).start()
    began, busy = time.monotonic(), busy_s()
    with mock.patch.object(Worker, "_receive", noting):
        yield found
    ended.set()
    found.wall_s, found.processor_s = time.monotonic() - began, busy_s() - busy
    found.share_in_step = sum(in_step.values()) / found.processor_s


def plain_s(body):
    references = sp.load_task("enso", "twin").source.references
    return timeit.timeit(lambda: plain_scores(models.load(body), references), number=1)


def one_submission(folder, body, quick):
    submission(body).write(folder)
    with measured() as cost:
        assert sp.grade(folder, data="twin", quick=quick, **OPTIONS).estimate == quick
    return cost.wall_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoints", type=int, default=50)
    parser.add_argument("--sequential", action="store_true", help="also check the final and the best")
    given = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    terms = round(10 * TARGET_STEP_S / step_s(STEP.format(terms=10)))
    bodies = (STEP.format(terms=count) for count in range(terms - 3, terms + 4))
    body = min(bodies, key=lambda body: abs(step_s(body) - TARGET_STEP_S))
    print(f"A step takes {step_s(body) * 1e6:.0f} µs.", flush=True)
    sp.grade_yardsticks(data="twin", **OPTIONS)  # once for each dataset, and no part of the plain way
    with tempfile.TemporaryDirectory() as scratch:
        before, run = plain_s(body), recorded_run(Path(scratch, "run"), body, given.checkpoints)
        exact_s, quick_s = (one_submission(Path(scratch, "one"), body, quick) for quick in (False, True))
        with measured() as cost:
            scores = sp.grade(run.path, **OPTIONS)
        plain = (before + plain_s(body)) / 2
        speedup = given.checkpoints * plain / cost.wall_s
        print(f"plain: {plain:.1f} s each\nexact: {exact_s:.1f} s, {exact_s / plain:.2f} of that")
        print(f"quick: {quick_s:.1f} s, {plain / quick_s:.1f} times faster")
        print(
            f"{given.checkpoints} checkpoints, {sum(each.is_exact for each in scores.checkpoints)} of them "
            f"exact: {cost.wall_s:.0f} s, {speedup:.1f} times faster, in {cost.bytes / 1e6:.0f} MB; "
            f"{cost.share_in_step:.0%} of {cost.processor_s:.0f} processor seconds in step",
            flush=True,
        )
        met = [exact_s <= plain, min(speedup, plain / quick_s) >= LEAST_SPEEDUP, cost.bytes < MOST_BYTES]
        met.append(cost.share_in_step >= LEAST_SHARE_IN_STEP)
        if given.sequential:
            whole = sp.grade(run.path, sequential=True, **OPTIONS)
            met.append((whole.final, whole.best) == (scores.final, scores.best))
            print(f"--sequential has {'the same' if met[-1] else 'another'} final and best")
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
