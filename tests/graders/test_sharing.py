"""What gradings share: a worker between tests, and a result between submissions that differ in prose."""

import asyncio
import secrets

import pytest

from sciproctor.core.trees import Tree
from sciproctor.graders.base import Grader
from sciproctor.graders.calls import Worker
from sciproctor.graders.enso.grader import EnsoGrader
from sciproctor.graders.submissions import grade_submission
from sciproctor.graders.workers import run_test
from sciproctor.record.results import Dataset, Result
from sciproctor.sandbox.supervised import SupervisedSandbox
from tests.support.enso_models import PLAIN, linear_references, write_submission

SCRIPT = """
import runpy

calls = []

def score():
    calls.append(1)
    return {"score": float(runpy.run_path("entry.py")["score"]), "calls": len(calls)}
"""


class TwoTests(Grader):
    task, prose, dataset = "two", ("card.md",), Dataset(name="a", digest="1")

    def __init__(self, script, warm=False):
        self.version, self.script, self.warm, self.calls = secrets.token_hex(), script, warm, []

    async def grade(self, submission, options):
        for _ in range(2):
            answer = await run_test(
                "it", [self.script], submission, options, lambda worker: worker.call("score"), warm=self.warm
            )
            self.calls.append(answer.value("calls", int))
        score = answer.value("score", float)
        return Result(status="scored", composite=score, task=self.task, dataset=self.dataset)


@pytest.fixture
def grade(tmp_path, options):
    (tmp_path / "script.py").write_text(SCRIPT)
    (folder := tmp_path / "submission").mkdir()

    async def grade(entry, card, **changes):
        (folder / "entry.py").write_text(entry)
        (folder / "card.md").write_text(card)
        return await grade_submission(grade.grader, folder, options.model_copy(update=changes))

    grade.grader = TwoTests(tmp_path / "script.py")
    return grade


@pytest.fixture
def sandboxes(monkeypatch):
    started, start = [], SupervisedSandbox.start
    monkeypatch.setattr(SupervisedSandbox, "start", lambda self: started.append(self) or start(self))
    return started


async def test_a_new_card_is_not_graded_again(grade):
    first, second = [await grade("'See card.md.'\nscore = 1", card) for card in ("one", "two")]
    assert (first.composite, second.composite, grade.grader.calls) == (1, 1, [1, 1])
    assert first.graded_with.source != second.graded_with.source


@pytest.mark.parametrize(
    "entry",
    [
        "score = open('card.md').read()",
        "import numpy\nscore = numpy.loadtxt('./card.md')",
        "import os\nr, w = os.pipe()\nos.fork() or os._exit(os.write(w, open('card.md', 'rb').read()))\n"
        "score = os.read(r, 9)",
        "import multiprocessing, pathlib\nwith multiprocessing.get_context('spawn').Pool(1) as pool:\n"
        "    score = pool.apply(pathlib.Path('card.md').read_text)",
        "import subprocess\nscore = subprocess.getoutput('cat *.md')",
    ],
)
async def test_a_submission_that_reads_its_card_is_graded_with_each(grade, entry):
    assert [(await grade(entry, card)).composite for card in "12"] == [1, 2]


async def test_a_failure_that_came_of_the_card_is_not_kept_for_another(grade):
    results = [await grade("score = open('card.md').read()", card) for card in ("none", "2")]
    assert [result.status for result in results] == ["invalid", "scored"]


async def test_a_stranger_s_copy_of_the_task_s_own_model_does_not_take_its_result(grade, tmp_path, options):
    Tree({"entry.py": b"score = 1", "card.md": b""}).write(tmp_path / "own")
    await grade_submission(grade.grader, tmp_path / "own", options, trusted=True)
    await grade("score = 1", "")
    assert len(grade.grader.calls) == 4


async def test_a_warm_worker_serves_one_submission_and_then_ends(grade, sandboxes):
    grade.grader.warm = True
    await grade("score = 1", "")
    await grade("score = 2", "")
    assert grade.grader.calls == [1, 2, 1, 2]
    assert [sandbox._link for sandbox in sandboxes] == [None, None]


async def test_a_worker_that_ran_out_of_time_serves_no_other_test(grade, sandboxes, monkeypatch):
    call, stalls = Worker.call, [asyncio.sleep(60)]

    async def stalling(worker, name):
        answer = await call(worker, name)
        return await stalls.pop() if stalls else answer

    monkeypatch.setattr(Worker, "call", stalling)
    grade.grader.warm = True
    await grade("score = 1", "", time_limit=3)
    assert (grade.grader.calls, len(sandboxes)) == ([1, 1], 3)


@pytest.mark.slow
async def test_only_estimates_and_the_task_s_own_models_share_workers(tmp_path, options, sandboxes):
    grader = EnsoGrader(linear_references(), Dataset(name="linear", digest="linear"))
    options, folder = (
        options.model_copy(update={"jobs": 1, "cached": False}),
        write_submission(tmp_path, PLAIN),
    )
    code = (folder / "model.py").read_text()  # and it changes its module whenever it is built
    (folder / "model.py").write_text(code.replace("params):\n", "params):\n        SCALE[2] *= 2\n"))
    counts, results = [], []
    for quick, trusted in ((False, False), (False, True), (True, False)):
        chosen = options.model_copy(update={"quick": quick})
        results.append(await grade_submission(grader, folder, chosen, trusted=trusted))
        counts.append(len(sandboxes))
        sandboxes.clear()
    assert counts == [8, 1, 1]
    # The smoother of the task's own models runs on the sandbox's NumPy.
    smoothed = ("composite", "dynamics", "dynamics_heldout")
    guarded, own = (result.model_dump(exclude={*smoothed, "sampling"}) for result in results[:2])
    assert own == guarded
    assert results[1].sampling["prediction"] == results[0].sampling["prediction"]
    for name in smoothed:
        expected, found = ([each.score(name), *each.sampling[name].interval] for each in results[:2])
        assert found == pytest.approx(expected, abs=1e-12)
    assert results[2].dynamics == pytest.approx(results[0].dynamics, abs=1e-12)
    assert results[2].prediction == pytest.approx(results[0].prediction, abs=0.03)


@pytest.mark.slow
async def test_an_enso_model_with_a_new_card_is_not_graded_again(tmp_path, options, sandboxes):
    grader = EnsoGrader(linear_references(), Dataset(name="linear", digest=secrets.token_hex()))
    for card in ("first", "second"):
        sandboxes.clear()
        (write_submission(tmp_path) / "model_card.md").write_text(card)
        assert (await grade_submission(grader, tmp_path, options.model_copy(update={"quick": True}))).estimate
    assert sandboxes == []
