"""The last phase: the agent is asked to go on until its time is spent, and its work is checkpointed."""

from typing import NoReturn

from sciproctor.core.racing import first_of
from sciproctor.core.units import format_duration
from sciproctor.phases.checkpoints import take_checkpoint
from sciproctor.phases.prompts import prompt
from sciproctor.phases.sitting import Sitting
from sciproctor.phases.turns import Assignment, take_turn
from sciproctor.tasks.base import OpenPhase

_FIRMEST = 3


async def sit_open(sitting: Sitting, phase: OpenPhase) -> str:
    """Returns why the phase is over."""
    return await first_of(_turns(sitting, phase), _checkpoint_regularly(sitting, phase))


async def _turns(sitting: Sitting, phase: OpenPhase) -> str:
    while True:
        take_checkpoint(sitting, phase)  # between turns the sandbox stands still
        if reason := _reason_to_end(sitting):
            return reason
        await take_turn(sitting, _assignment(sitting, phase))


async def _checkpoint_regularly(sitting: Sitting, phase: OpenPhase) -> NoReturn:
    while True:
        await sitting.clock.until(sitting.clock.now() + sitting.limits.checkpoint_every)
        async with sitting.clock.holding():
            take_checkpoint(sitting, phase)


def _reason_to_end(sitting: Sitting) -> str | None:
    limits, progress = sitting.limits, sitting.progress
    if sitting.clock.left() <= 0:
        return "the budget is spent"
    if progress.turns and progress.turns[-1].outcome == "finished":
        return "the agent has finished"
    if limits.max_turns is not None and progress.settled_turns >= limits.max_turns:
        return f"the limit of {limits.max_turns} turn(s) is reached"
    if limits.plateau is not None and progress.settled_turns and _unchanged_s(sitting) >= limits.plateau:
        return f"the model has not changed for {format_duration(_unchanged_s(sitting))}"
    return None


def _assignment(sitting: Sitting, phase: OpenPhase) -> Assignment:
    opening = prompt(
        "open",
        brief=phase.brief,
        folder=phase.folder,
        frozen=sitting.frozen.folder if sitting.frozen else None,
        every_s=sitting.limits.checkpoint_every,
    )
    if not sitting.progress.settled_turns:
        return Assignment("opening", opening)
    unchanged_s = _unchanged_s(sitting)
    firmness = min(_FIRMEST, int(unchanged_s // sitting.limits.nudge_every))
    follow_up = prompt("continue", folder=phase.folder, firmness=firmness, unchanged_s=unchanged_s)
    return Assignment("continue", opening, follow_up)


def _unchanged_s(sitting: Sitting) -> float:
    return sitting.clock.now() - sitting.state.model_changed_s
