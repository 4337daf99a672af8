"""Sorting runs into those that can be compared, and those into repeats of one system."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

from sciproctor.core.condition import Condition
from sciproctor.record.results import Result
from sciproctor.record.summary import RunSummary
from sciproctor.views.context import condition_caveats, dataset_caveat, installed_task
from sciproctor.views.leaderboard.estimates import Sample, difference_margin, is_tie, rank_ranges
from sciproctor.views.leaderboard.listing import COUNTED_STATES, Listing
from sciproctor.views.leaderboard.model import (
    Ablation,
    Cost,
    Estimate,
    Leaderboard,
    ListedRun,
    Problem,
    Ranking,
    Row,
)
from sciproctor.views.scores import TYPICAL_NOISE

CONTROL = Condition().name
_NO_PART_OF_AN_AGENT: Any = {"model": {"api_base", "api_key_env", "prices", "stall_timeout"}}

K = TypeVar("K", bound=Hashable)
Runs = Mapping[Path, RunSummary]
_System = tuple[str, str | None, str]
"""Agent, model and condition."""


def rank_runs(listing: Listing) -> Leaderboard:
    groups = sorted(
        _grouped(listing.runs, lambda path: _terms(listing.runs[path])).values(), key=len, reverse=True
    )
    problems = [Problem(path=str(path), message=text) for path, text in sorted(listing.problems.items())]
    return Leaderboard(rankings=[_ranking(runs) for runs in groups], problems=problems)


def _terms(run: RunSummary) -> Hashable:
    """The notes count, since they say when an agent was given stand-ins for the data."""
    dataset = run.dataset.digest, run.dataset.comparable, *run.dataset.notes
    return run.settings.task, dataset, run.settings.limits, run.isolated


def _ranking(runs: Runs) -> Ranking:
    first = next(iter(runs.values()))
    task = installed_task(first.settings.task, first.settings.data)
    weights = dict(task.scores) if task else {}
    yardsticks = {name: result for run in runs.values() for name, result in run.yardsticks.items()}
    published = task.published() if task and first.dataset.comparable else {}
    notes = [dataset_caveat(first.dataset)]
    notes += dict.fromkeys(
        text for run in runs.values() for text in condition_caveats(run.settings.condition)
    )
    if len({(run.settings.cpus, run.settings.memory) for run in runs.values()}) > 1:
        notes.append("The runs did not all have the same CPUs and memory.")
    if task is None:
        notes.append(f"The task {first.settings.task} is not installed, so its parts are missing.")
    return Ranking(
        task=first.settings.task,
        dataset=first.dataset,
        limits=first.settings.limits.model_dump(),
        isolated=first.isolated,
        weights=weights,
        notes=notes,
        rows=_rows(runs, weights),
        yardsticks={
            name: {score: _value(result, score) for score in ("composite", *weights)}
            for name, result in yardsticks.items()
            if result.status == "scored"
        },
        published={system: dict(scores) for system, scores in published.items()},
    )


def _rows(runs: Runs, weights: Mapping[str, float]) -> list[Row]:
    agents, conditions = _names(runs, _agent), _names(runs, _condition)
    systems = _grouped(runs, lambda path: (*agents[path], conditions[path][0]))
    rows = {system: _row(*system, repeats, weights) for system, repeats in systems.items()}
    samples = {system: _composites(repeats) for system, repeats in systems.items() if rows[system].counted}
    for (system, sample), places in zip(samples.items(), rank_ranges(list(samples.values())), strict=True):
        row = rows[system]
        row.rank, row.lowest_rank = places
        if control := _control(system, systems, samples):
            gap = sample.mean - control.mean
            interval = _around(gap, difference_margin(sample, control))
            row.ablation = Ablation(difference=gap, interval=interval, tie=is_tie(sample, control))
    return sorted(
        rows.values(), key=lambda row: (not row.final, -row.final.mean if row.final else 0, row.agent)
    )


def _control(
    system: _System, systems: Mapping[_System, Runs], samples: Mapping[_System, Sample]
) -> Sample | None:
    """The same agent offline: with the same papers if there are such runs, or else with none."""
    offline = {
        _papers(run): samples[other]
        for other in samples
        if other != system and other[:2] == system[:2]
        if (run := next(iter(systems[other].values()))).settings.condition.name == CONTROL
    }
    return offline.get(_papers(next(iter(systems[system].values())))) or offline.get(())


def _papers(run: RunSummary) -> tuple[str, ...]:
    return tuple(sorted(Path(paper).name for paper in run.settings.papers))


def _row(agent: str, model: str | None, condition: str, runs: Runs, weights: Mapping[str, float]) -> Row:
    listed = [_listed(path, run) for path, run in runs.items()]
    counted = [run for run in runs.values() if _counts(run)]
    row = Row(
        agent=agent,
        model=model,
        condition=condition,
        counted=len(counted),
        failed=sum(run.outcome == "failed" for run in listed),
        pending=len(runs) - len(counted),
        flags=Counter(name for run in listed for name in run.flags),
        cost=_cost(counted or list(runs.values())),
        runs=listed,
    )
    if counted:
        row.final = _estimate([_value(run.final) for run in counted])
        row.best = _estimate([_value(run.best) for run in counted])
        row.scores = {name: _estimate([_value(run.final, name) for run in counted]) for name in weights}
        measured = [sd for run in counted if (sd := _grader_sd(run)) is not None]
        row.grader_sd = fmean(measured) if measured else None
    return row


def _counts(run: RunSummary) -> bool:
    return run.state in COUNTED_STATES and run.graded


def _listed(path: Path, run: RunSummary) -> ListedRun:
    counts, reason = _counts(run), _shortfall(run)
    flags = [*run.flags, *(run.final.flags if run.final else ())]
    own = [flag.name for flag in flags]
    of_best = [f"{flag.name} (best)" for flag in (run.best.flags if run.best else ()) if flag.name not in own]
    return ListedRun(
        path=str(path),
        state=run.state,
        outcome="pending" if not counts else "failed" if reason else "complete",
        reason=reason,
        final=_value(run.final) if counts else None,
        best=_value(run.best) if counts else None,
        flags=list(dict.fromkeys(own + of_best)),
        cost_usd=run.cost_usd,
    )


def _shortfall(run: RunSummary) -> str:
    if run.state != "complete":
        return f"{run.state}: {run.message}" if run.message else run.state
    if not run.graded:
        return "not graded"
    if run.final is None:
        return "no checkpoint"
    return f"invalid: {run.final.reason}" if run.final.status == "invalid" else ""


def _cost(runs: list[RunSummary]) -> Cost:
    prompt, cached = sum(run.tokens.prompt for run in runs), sum(run.tokens.cache_read for run in runs)
    dollars = [run.cost_usd for run in runs if run.cost_usd is not None]
    return Cost(
        calls=fmean(run.calls for run in runs),
        prompt_tokens=prompt / len(runs),
        cached_share=cached / prompt if prompt else None,
        cost_usd=fmean(dollars) if len(dollars) == len(runs) else None,
    )


def _composites(runs: Runs) -> Sample:
    counted = [run for run in runs.values() if _counts(run)]
    return Sample.of([_value(run.final) for run in counted], [_noise(run) for run in counted])


def _noise(run: RunSummary) -> float:
    if run.final is None or run.final.status == "invalid":
        return 0.0
    measured = _grader_sd(run)
    return TYPICAL_NOISE if measured is None else measured


def _grader_sd(run: RunSummary) -> float | None:
    spread = (run.final.uncertainty or {}).get("composite") if run.final else None
    return spread.sd if spread else None


def _value(result: Result | None, score: str = "composite") -> float:
    return (result.score(score) if result else None) or 0.0


def _estimate(values: list[float]) -> Estimate:
    sample = Sample.of(values)
    return Estimate(mean=sample.mean, interval=_around(sample.mean, sample.margin))


def _around(middle: float, margin: float | None) -> tuple[float, float] | None:
    return None if margin is None else (middle - margin, middle + margin)


_Name = tuple[str, str | None]


def _agent(run: RunSummary) -> tuple[_Name, object]:
    agent = run.settings.agent
    name = agent.name, agent.model.id if agent.model else None
    return name, agent.model_dump(mode="json", exclude=_NO_PART_OF_AN_AGENT)


def _condition(run: RunSummary) -> tuple[_Name, object]:
    condition, papers = run.settings.condition, _papers(run)
    name = f"{condition.name} + {len(papers)} paper(s)" if papers else condition.name
    return (name, None), [condition.model_dump(mode="json", exclude={"description"}), papers]


def _names(runs: Runs, describe: Callable[[RunSummary], tuple[_Name, object]]) -> dict[Path, _Name]:
    """Runs whose settings differ are no repeats, so where they share a name it gets a mark."""
    marks: defaultdict[_Name, dict[Path, str]] = defaultdict(dict)
    for path, run in runs.items():
        name, settings = describe(run)
        marks[name][path] = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:6]
    names: dict[Path, _Name] = {}
    for (word, model), marked in marks.items():
        is_shared = len(set(marked.values())) > 1
        names |= {path: (f"{word} #{mark}" if is_shared else word, model) for path, mark in marked.items()}
    return names


def _grouped(runs: Runs, key: Callable[[Path], K]) -> dict[K, dict[Path, RunSummary]]:
    groups: defaultdict[K, dict[Path, RunSummary]] = defaultdict(dict)
    for path, run in runs.items():
        groups[key(path)][path] = run
    return groups
