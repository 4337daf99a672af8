import shutil

import pytest

from sciproctor.core.errors import InputError
from sciproctor.core.trees import Tree
from sciproctor.graders.base import GradeOptions
from sciproctor.graders.calls import Interrupted
from sciproctor.graders.submissions import grade_submission
from sciproctor.record.results import Dataset, Result, Spread
from sciproctor.record.sampling import Sampling
from sciproctor.results.grading import checkpoint_grader, grade_run, task_and_grader
from sciproctor.results.intervals import between_models
from sciproctor.results.rules import can_rank, fully_graded, run_scores
from sciproctor.views.scores import compare_best
from tests.support.graded_runs import recorded_run

OPTIONS = GradeOptions()


async def test_a_submission_that_goes_a_b_a_is_graded_as_a(tmp_path):
    run, seen = recorded_run(tmp_path, "0.2", "0.7", "0.2"), []
    scores = await grade_run(run, OPTIONS, progress=seen.append)
    assert [(result.checkpoint, result.composite) for result in scores.checkpoints] == [
        (1, 0.2),
        (2, 0.7),
        (3, 0.2),
    ]
    assert (scores.final.checkpoint, scores.best.checkpoint) == (3, 2)
    assert (scores.best_is_better, scores.last_valid, scores.condition) == (None, None, "offline")
    assert [flag.name for flag in scores.flags] == ["noted"]
    assert [(graded.done, graded.total) for graded in seen] == [(1, 3), (2, 3), (3, 3)]
    assert run.scores() == scores
    assert scores.final.dataset == run.info.dataset


async def test_the_final_score_comes_first(tmp_path):
    seen = []
    await grade_run(
        recorded_run(tmp_path, "0.1", "0.2", "0.3", "0.4"), GradeOptions(jobs=1), progress=seen.append
    )
    assert "checkpoint 4 (final): 0.4000" in [str(graded).split("] ")[1] for graded in seen[:2]]
    assert sum(graded.is_final for graded in seen) == 1


async def test_the_yardsticks_wait_for_a_trusted_run_and_keep_their_order(tmp_path, monkeypatch):
    run, seen, scores = recorded_run(tmp_path, "0.5"), [], {"simple": 0.1, "middling": 0.2, "slow": 0.3}
    for name, score in scores.items():
        Tree({"answer.txt": str(score).encode()}).write(tmp_path / name)
    task, grader = task_and_grader(run, None)
    monkeypatch.setattr(type(task), "yardsticks", lambda _: {name: tmp_path / name for name in scores})

    async def grade(folder, options, trusted):
        seen.append(folder.name)
        result = await grade_submission(grader, folder, options, trusted=trusted)
        seen.append("done")
        return result

    found = await grade_run(run, GradeOptions(trusted=True), elsewhere=grade)
    assert seen[:5] == [run.checkpoint(1).name, "done", "slow", "middling", "simple"]
    assert [(name, result.composite) for name, result in found.yardsticks.items()] == list(scores.items())


async def test_an_invalid_final_checkpoint_stays_the_result(tmp_path):
    scores = await grade_run(recorded_run(tmp_path, "0.7", "0.2", "words", None), OPTIONS)
    assert (scores.final.status, scores.final.reason, scores.final.composite) == ("invalid", "too large", 0)
    assert (scores.best.checkpoint, scores.last_valid.checkpoint) == (1, 2)


async def test_one_checkpoint_is_graded_as_the_whole_run_would_grade_it(tmp_path):
    run = recorded_run(tmp_path, "0.7", "0.2")
    alone = await (await checkpoint_grader(run, OPTIONS))(run.state().checkpoints[0])
    assert run.scores() is None
    assert alone == (await grade_run(run, OPTIONS)).best


async def test_a_run_without_a_checkpoint_has_no_result(tmp_path):
    scores = await grade_run(recorded_run(tmp_path), OPTIONS)
    assert (scores.final, scores.best, scores.checkpoints) == (None, None, [])


async def test_other_data_or_an_offset_leaves_the_run_s_own_scores(tmp_path):
    run = recorded_run(tmp_path, "0.5")
    other = await grade_run(run, OPTIONS, data="other")
    await grade_run(run, GradeOptions(offset=1))
    await grade_run(run, GradeOptions(cached=False))
    assert (other.final.dataset.name, run.scores()) == ("other", None)
    await grade_run(run, OPTIONS, data="numbers")
    assert run.scores().final.composite == 0.5


async def test_an_interrupted_grading_never_replaces_a_score(tmp_path, monkeypatch):
    async def too_slow(*_):
        raise Interrupted("too slow")

    run, yardstick = recorded_run(tmp_path, "0.5", "0.7"), tmp_path / "yardstick"
    task, grader = task_and_grader(run, None)
    monkeypatch.setattr(type(task), "yardsticks", lambda _: {"reference": yardstick})
    Tree({"answer.txt": b"0.6"}).write(yardstick)
    whole = await grade_run(run, OPTIONS)
    monkeypatch.setattr(type(grader), "grade", too_slow)
    (yardstick / "note.txt").write_text("Not in the cache.")
    seen = []
    assert await grade_run(run, GradeOptions(seeds=41), progress=seen.append) == run.scores() == whole
    assert [(each.result.reason, each.is_poorer) for each in seen] == [("too slow", True)] * 3


async def test_a_dataset_that_has_changed_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no longer the one that this run was set on"):
        await grade_run(recorded_run(tmp_path, "0.5", digest="an older one"), OPTIONS)


async def test_an_edited_checkpoint_is_flagged_and_a_damaged_scores_file_replaced(tmp_path):
    run = recorded_run(tmp_path, "0.5", "0.5")
    Tree({"answer.txt": b"0.9"}).write(run.checkpoint(2))
    (run.path / "scores.json").write_text("{")
    await grade_run(run, OPTIONS)
    assert [[flag.name for flag in each.flags] for each in run.scores().checkpoints] == [
        [],
        ["checkpoint_changed"],
    ]
    assert (can_rank(run.scores(), 2), run.scores().best.checkpoint) == (False, 1)


async def test_a_damaged_checkpoint_keeps_the_score_of_its_true_files(tmp_path):
    run = recorded_run(tmp_path, "0.5")
    await grade_run(run, OPTIONS)
    (run.checkpoint(1) / "answer.txt").unlink()
    scores = await grade_run(run, OPTIONS)
    assert (scores.final.composite, can_rank(scores, 1)) == (0.5, True)
    assert [flag.name for flag in scores.flags] == ["noted", "checkpoint_changed"]


def result(number, composite, mean=None, sd=0.01):
    uncertainty = {"composite": Spread(mean=mean or composite, sd=sd)}
    about = {"task": "toy", "dataset": Dataset(name="a", digest="1"), "checkpoint": number}
    return Result(status="scored", composite=composite, uncertainty=uncertainty, **about)


@pytest.mark.parametrize(
    ("earlier", "best", "is_better"),
    [
        (result(1, 0.50), 2, False),
        (result(1, 0.52), 1, False),
        (result(1, 0.54, mean=0.51), 1, False),
        (result(1, 0.54, sd=0.03), 1, False),
        (result(1, 0.54), 1, True),
    ],
)
def test_the_best_is_better_only_beyond_the_noise(earlier, best, is_better):
    scores = run_scores([earlier, result(2, 0.5)], {}, "offline")
    assert (scores.best.checkpoint, scores.best_is_better) == (best, is_better)


@pytest.mark.parametrize(("luck", "is_better"), [(0.1, False), (0.01, True)])
def test_the_best_is_better_only_beyond_the_luck_of_the_record_as_in_a_comparison(luck, is_better):
    best, final = result(1, 0.55), result(2, 0.5)
    best.sampling = {"composite": Sampling.of(0.0, [0.2 + luck, -0.2 - luck], "years")}
    final.sampling = {"composite": Sampling.of(0.0, [0.2, -0.2], "years")}
    assert run_scores([best, final], {}, "offline").best_is_better == is_better
    best.uncertainty = final.uncertainty = None
    scores = run_scores([best, final], {}, "offline", noise=0.01)
    assert scores.best_is_better == is_better != between_models(final, best, "composite", 0.01, {}).tie
    assert compare_best(scores).endswith(
        f"{'more than' if is_better else 'within'} the luck of the scored years."
    )
    assert run_scores([best, final], {}, "offline", noise=0.02).best_is_better is False


async def test_a_lost_earlier_checkpoint_does_not_keep_the_final_one_from_its_score(tmp_path):
    run = recorded_run(tmp_path, "0.7", "0.2")
    shutil.rmtree(run.checkpoint(1))
    scores = await grade_run(run, OPTIONS)
    assert (scores.final.composite, fully_graded(scores, 2)) == (0.2, True)
    assert scores.checkpoints[0].has_flag("checkpoint_changed")


async def test_a_score_that_was_only_had_with_extra_memory_is_flagged(tmp_path):
    run, large = recorded_run(tmp_path, "0.7"), GradeOptions(memory="8G")
    flagged = [
        (await grade_run(run, options)).final.has_flag("extra_memory") for options in (large, OPTIONS, large)
    ]
    assert flagged == [True, False, False]


def test_format_1s_verdict_on_memory_is_pending():
    stored = {"status": "invalid", "task": "enso", "dataset": {"name": "twin", "digest": "0"}}
    result = Result.model_validate(stored | {"reason": "it needs more than the memory limit of 4 GiB"})
    assert result.status == "pending"
