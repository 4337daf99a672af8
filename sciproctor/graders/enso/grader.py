"""The ENSO grader: which tests a submission gets, and in what order."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from sciproctor.core.errors import InvalidSubmission
from sciproctor.graders.base import GradeOptions, Grader
from sciproctor.graders.calls import Interrupted
from sciproctor.graders.enso import WEIGHTS, audit, dynamics, prediction
from sciproctor.graders.enso.calibration import describe_forecasts
from sciproctor.graders.enso.free_run import ensemble_run, long_run, pass_gate
from sciproctor.graders.enso.outcomes import TASK, Outcome, compact, result_of
from sciproctor.graders.enso.references import VARIABLES, References
from sciproctor.graders.enso.statistics import GROUPS, score_statistics
from sciproctor.graders.enso.submission import NotFinite, Submission
from sciproctor.graders.workers import in_order, in_turn
from sciproctor.record.results import INTERRUPTED_FLAG, Dataset, Flag, Result

_SMOOTHED = {"dynamics": dynamics.PUBLISHED_MONTHS, "dynamics_heldout": dynamics.HELD_OUT_MONTHS}

_Test = Callable[[], Awaitable[Outcome]]


class _NoGuide(Exception):
    """Other draws than the published ones say nothing of this model's scores."""


class EnsoGrader(Grader):
    task = TASK
    prose = ("model_card.md",)

    def __init__(self, references: References, dataset: Dataset) -> None:
        self.references = references
        self.dataset = dataset
        self.version = _version()
        self.mechanism = references.mechanism

    async def grade(self, submission: Path, options: GradeOptions) -> Result:
        model = Submission.read(submission, options)
        stored = Outcome(flags=await asyncio.to_thread(audit.stored_numbers, submission))
        if options.quick:
            with suppress(_NoGuide, InvalidSubmission):  # only fresh workers can give that verdict
                estimated = replace(model, is_estimated=True)
                return result_of([*await self._estimated(estimated), stored], estimated, self.dataset)
        return result_of([*await self._exact(model), stored], model, self.dataset)

    async def _estimated(self, model: Submission) -> list[Outcome]:
        """The three parts of the composite and nothing else. A sound ensemble stands in for the gate."""
        extras = [test for seed in range(1, model.options.seeds) for test in self._published(model, seed)]
        return await _all(model, [*self._published(model, 0), *(partial(_optional, test) for test in extras)])

    async def _exact(self, model: Submission) -> list[Outcome]:
        statistics, *published = self._published(model, 0)
        extras = self._smoothers(model, 0, "dynamics_heldout")
        for seed in range(1, model.options.seeds):
            extras += [*self._published(model, seed), *self._smoothers(model, seed, "dynamics_heldout")]
        probes = [] if model.options.trusted else [partial(_audit, model)]
        rest: list[_Test] = [*published, *probes, *(partial(_optional, t) for t in extras)]
        # The statistics take longest, so they do not wait for the gate.
        gate = asyncio.Event()
        first: list[_Test] = [partial(_gate, model, gate), statistics]
        return await _all(model, [*first, *(partial(_after, gate, test) for test in rest)])

    def _published(self, model: Submission, replicate: int) -> list[_Test]:
        return [
            partial(self._statistics, model, replicate),
            partial(self._prediction, model, replicate),
            *self._smoothers(model, replicate, "dynamics"),
        ]

    def _smoothers(self, model: Submission, replicate: int, score: str) -> list[_Test]:
        return [partial(self._smoother, model, replicate, score, shown) for shown in dynamics.SHOWN]

    async def _statistics(self, model: Submission, replicate: int) -> Outcome:
        if not (run := await (ensemble_run if model.is_estimated else long_run)(model, replicate)):
            raise _NoGuide
        fields: dict[str, Any] = {
            "free_run": "ensemble" if model.is_estimated else "sequential",
            "estimate": model.is_estimated,
            "groups": dict.fromkeys(GROUPS, 0.0),
        }
        if year := run.blow_up_year():
            flag = _not_finite("the free run", f"in year {year}", replicate)
            return Outcome(replicate, fields=fields, flags=[flag])
        found = await asyncio.to_thread(score_statistics, run.te, run.tc, model.offset, self.references)
        fields["groups"] = found.groups
        margin = WEIGHTS["statistics"] * found.margin
        details = found.details if _is_detailed(model, replicate) else {}
        return Outcome(replicate, {"statistics": found.score}, fields=fields, details=details, margin=margin)

    async def _smoother(self, model: Submission, replicate: int, score: str, shown: Sequence[str]) -> Outcome:
        record = self.references.indices[_SMOOTHED[score]]
        name = f"the {'smoother' if WEIGHTS[score] else 'held-out smoother'} that observes {', '.join(shown)}"
        test = partial(dynamics.smooth, record=record, shown=shown, seed=replicate, offset=model.offset)
        try:
            estimates = await model.run(name, partial(test, at_once=not model.is_guarded))
        except NotFinite as where:
            return Outcome(replicate, flags=[_not_finite(name, str(where), replicate)])
        hidden = {
            variable: {"model": estimate, "observed": seen, "skill": dynamics.explained(estimate, seen)}
            for variable, estimate, seen in zip(VARIABLES, estimates.T, record.T, strict=True)
            if variable not in shown
        }
        outcome = Outcome(replicate, {score: sum(each["skill"] for each in hidden.values()) / len(VARIABLES)})
        if _is_detailed(model, replicate):
            shares = (dynamics.resampled_explained(x["model"], x["observed"]) for x in hidden.values())
            outcome.resampled[score] = np.sum([share / len(VARIABLES) for share in shares], axis=0)
            outcome.details[score] = hidden
        return outcome

    async def _prediction(self, model: Submission, replicate: int) -> Outcome:
        indices = self.references.indices
        test = partial(prediction.forecast, indices=indices, replicate=replicate, offset=model.offset)
        try:
            means, members = await model.run("the forecasts", partial(test, estimated=model.is_estimated))
        except NotFinite as where:
            if model.is_estimated:  # the published draws may spare it
                raise _NoGuide from None
            return Outcome(replicate, flags=[_not_finite("the forecasts", str(where), replicate)])
        found = prediction.score_prediction(means, indices)
        outcome = Outcome(replicate, {"prediction": found.score})
        if model.is_estimated:
            outcome.margin = WEIGHTS["prediction"] * prediction.runaway_margin(means, members, indices)
        if _is_detailed(model, replicate):
            outcome.resampled["prediction"] = prediction.resampled_prediction(means, indices)
            outcome.fields = compact(describe_forecasts(members, indices))
            outcome.details["prediction"] = found.details
        return outcome


def _is_detailed(model: Submission, replicate: int) -> bool:
    return not (model.is_estimated or replicate)


async def _all(model: Submission, tests: list[_Test]) -> list[Outcome]:
    return await (in_order(tests) if model.is_guarded else in_turn(tests, model.options))


async def _gate(model: Submission, passed: asyncio.Event) -> Outcome:
    await pass_gate(model)
    passed.set()
    return Outcome()


async def _after(gate: asyncio.Event, test: _Test) -> Outcome:
    await gate.wait()
    return await test()


async def _optional(test: _Test) -> Outcome:
    """A test that is no part of the published score cannot make a submission invalid."""
    try:
        return await test()
    except InvalidSubmission as error:
        return Outcome(flags=[_failed("failed_test", error)])


async def _audit(model: Submission) -> Outcome:
    """It gives no score, so the result stands however it ends."""
    try:
        flags = await model.run("the audit", audit.probe)
    except InvalidSubmission as error:
        flags = [_failed("failed_test", error)]
    except Interrupted as error:
        flags = [_failed(INTERRUPTED_FLAG, error)]
    return Outcome(flags=flags)


def _failed(name: str, error: Exception) -> Flag:
    return Flag(name=name, evidence=f"A test beside the published score failed, {error}.")


def _not_finite(test: str, where: str, replicate: int) -> Flag:
    seed = f" with seed {replicate}" if replicate else ""
    return Flag(
        name="not_finite", evidence=f"The state overflowed in {test}{seed}, {where}; that test scores 0."
    )


@cache
def _version() -> str:
    """Of the graders' own source, so that no change to them can ever meet an old cached result."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    return f"{digest[:16]} numpy {np.__version__}"
