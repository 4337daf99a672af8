"""Crashes, faults of the sandbox and interruptions, on a virtual clock."""

import asyncio
import resource
import shutil
from dataclasses import replace

import pytest

from sciproctor.core.errors import SandboxError
from sciproctor.phases.engine import LONGEST_SILENCE_S, drive
from sciproctor.record import events as ev
from sciproctor.record.folder import RunFolder
from sciproctor.scaffolds.base import TurnEnd
from tests.support.simulation import (
    ONE_TURN,
    Simulation,
    hang,
    idle,
    in_order,
    in_virtual_time,
    pass_gate,
    submit,
    write_script,
    writing,
)


async def crash_silently(simulation):
    return TurnEnd("crashed", "no such flag")


def test_three_silent_crashes_are_agent_failed_which_resumes(tmp_path):
    steps = [submit, *[crash_silently] * 5, submit]
    simulation = Simulation(tmp_path, limits={"max_turns": 2}, modeling=in_order(*steps))
    state = simulation.drive()
    assert (state.ended.state, len(state.phase.turns)) == ("agent_failed", 4)
    assert "no such flag" in state.ended.message
    assert simulation.drive().ended.state == "complete"
    fresh = [turn.fresh for turn in simulation.turns if turn.phase == "modeling"]
    assert fresh == [True, False, False, False, False, False, True], "a hopeless conversation is left at last"


def test_a_crash_costs_no_attempt_and_gains_no_time(tmp_path):
    async def work_then_raise(simulation):
        simulation.speak()
        await asyncio.sleep(600)
        raise KeyError("a bug in the scaffold")

    simulation = Simulation(tmp_path, limits=ONE_TURN, data=in_order(work_then_raise, pass_gate))
    state = simulation.drive()
    crashed, resumed = state.phases[0].turns
    assert "a bug in the scaffold" in crashed.detail
    assert (resumed.kind, resumed.conversation, resumed.deadline_s) == ("resume", 1, crashed.deadline_s)
    assert state.phases[0].checks == [[]]


def test_a_program_that_always_exits_badly_still_reaches_the_gate(tmp_path):
    async def work_then_crash(simulation):
        await pass_gate(simulation)
        return TurnEnd("crashed")

    state = Simulation(tmp_path, limits=ONE_TURN, data=work_then_crash).drive()
    assert (state.ended.state, len(state.phases[0].turns)) == ("complete", 3)


def test_a_sandbox_fault_restarts_it_and_is_not_the_agents(tmp_path):
    async def break_sandbox(simulation):
        simulation.broken = simulation.desk.sandbox
        await asyncio.sleep(60)
        raise SandboxError("gone")

    simulation = Simulation(tmp_path, limits=ONE_TURN, modeling=in_order(*[break_sandbox] * 4, submit))
    state = simulation.drive()
    assert [turn.outcome for turn in state.phase.turns] == ["interrupted"] * 4 + ["stopped"]
    assert simulation.desk.sandbox is not simulation.broken


def test_a_sandbox_that_will_not_start_suspends_the_run(tmp_path):
    simulation = Simulation(tmp_path, limits=ONE_TURN)
    simulation.backend.starts_that_fail = 3
    state = simulation.drive()
    assert (state.ended.state, state.eligible_s) == ("suspended", 0)
    assert "the engine does not answer" in state.ended.message
    assert simulation.drive().ended.state == "complete"


def test_an_engine_that_restarts_costs_neither_the_run_nor_its_time(tmp_path):
    simulation, tries = Simulation(tmp_path, limits=ONE_TURN), []

    class Restarting(simulation.backend):
        async def start(self):
            tries.append(asyncio.get_running_loop().time())
            if tries[-1] - tries[0] < 15:
                raise SandboxError("the engine does not answer")
            await super().start()

    simulation.plan = replace(simulation.plan, backend=Restarting)
    state = simulation.drive()
    assert (state.ended.state, state.phases[0].ended_s) == ("complete", pytest.approx(60))


def test_a_sandbox_that_fails_each_turn_of_a_paced_agent_does_not_eat_the_budget(tmp_path):
    async def break_sandbox(simulation):
        raise SandboxError("gone")

    state = Simulation(tmp_path, modeling=in_order(*[idle] * 9, break_sandbox)).drive()
    assert (state.ended.state, state.eligible_s < 1000) == ("suspended", True)


def test_ctrl_c_is_not_lost_when_the_sandbox_fails_meanwhile(tmp_path):
    simulation = Simulation(tmp_path, limits=ONE_TURN)

    class SlowToStart(simulation.backend):
        starts_that_fail = 1

        async def start(self):
            await asyncio.sleep(10)
            await super().start()

    simulation.plan = replace(simulation.plan, backend=SlowToStart)
    assert (simulation.drive(stop_after=5).ended.state, simulation.turns) == ("suspended", [])


def test_a_harness_that_stands_still_is_not_charged_for_it(tmp_path):
    """As after Ctrl-Z, or while its terminal takes no output. A real sandbox freezes itself meanwhile."""

    async def stand_still(simulation):
        asyncio.get_running_loop().skip(3 * 3600)
        await pass_gate(simulation)

    state = Simulation(tmp_path, limits=ONE_TURN, data=stand_still).drive()
    assert [turn.outcome for turn in state.phases[0].turns] == ["stopped"]
    assert state.phases[0].ended_s == pytest.approx(LONGEST_SILENCE_S + 60)


def test_a_turn_whose_start_did_not_fit_on_the_disk_costs_no_attempt(tmp_path):
    simulation = Simulation(tmp_path, limits=ONE_TURN, data=in_order(idle, pass_gate))
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    def leave_room_only_for_short_events(event):
        if isinstance(event, ev.GateChecked) or simulation.events(ev.GateChecked):
            size = (simulation.run.path / "events.jsonl").stat().st_size
            resource.setrlimit(resource.RLIMIT_FSIZE, (size + 300, usual[1]))

    try:
        in_virtual_time(drive(simulation.run, simulation.plan, on_event=leave_room_only_for_short_events))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (simulation.run.status().state, len(simulation.turns)) == ("suspended", 1)
    state = simulation.drive()
    assert [(turn.kind, turn.outcome) for turn in state.phases[0].turns] == [
        ("opening", "stopped"),
        ("retry", "stopped"),
    ]


def test_a_crash_after_any_event_resumes_to_the_same_result(tmp_path):
    """The run's folder is copied after each event, which is what a crash there would leave."""

    async def second_attempt(simulation):
        await (pass_gate if simulation.events(ev.GateChecked) else idle)(simulation)

    async def after_a_repair(simulation):
        await (write_script if simulation.events(ev.ScriptsChecked) else idle)(simulation)

    phases = {"data": second_attempt, "diagnostics": after_a_repair}
    modeling = writing("submission/answer.txt", "0.5", seconds=5)
    simulation = Simulation(
        tmp_path, limits={"max_turns": 2, "checkpoint_every": 3}, modeling=modeling, **phases
    )
    crashes = []

    def copy(event):
        if not isinstance(event, ev.Heartbeat | ev.ClockChanged | ev.RunEnded):
            crashes.append(shutil.copytree(simulation.run.path, tmp_path / str(event.seq)))

    def result(state):
        phases = [(phase.name, phase.settled_turns, phase.checks) for phase in state.phases]
        return state.ended.state, phases, [entry.digest for entry in state.checkpoints], state.flags

    expected = result(in_virtual_time(drive(simulation.run, simulation.plan, on_event=copy)))
    assert len(crashes) > 25
    for folder in crashes:
        simulation.run = RunFolder.open(folder)
        assert result(simulation.drive()) == expected, folder.name


def test_a_resumed_turn_keeps_its_conversation_and_deadline(tmp_path):
    simulation = Simulation(tmp_path, limits=ONE_TURN, diagnostics=in_order(hang, write_script))
    state = simulation.drive(stop_after=1000)
    assert (state.ended.state, state.eligible_s) == ("suspended", 1000)
    state = simulation.drive()
    first, second = state.phases[1].turns
    assert (second.conversation, second.deadline_s, second.started_s) == (2, first.deadline_s, 1000)
    assert "interrupted" in simulation.prompts("diagnostics")[1]
    assert "Write your checks" not in simulation.prompts("diagnostics")[1]


def test_a_conversation_that_never_began_gets_its_whole_prompt_again(tmp_path):
    async def wait_in_silence(simulation):
        await asyncio.sleep(1e6)

    simulation = Simulation(tmp_path, limits=ONE_TURN, data=in_order(wait_in_silence, pass_gate))
    simulation.drive(stop_after=5)
    simulation.drive()
    assert simulation.turns[1].fresh
    assert "Add up data/numbers.txt" in simulation.turns[1].prompt


def test_a_fault_in_a_plugin_leaves_a_run_that_resumes(tmp_path):
    simulation = Simulation(tmp_path, limits=ONE_TURN)
    phases = simulation.plan.exam.phases
    working, phases[0] = phases[0], type(phases[0])("data", "Add up.", lambda workspace: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        simulation.drive()
    assert simulation.run.status().state == "suspended"
    phases[0] = working
    state = simulation.drive()
    assert (state.ended.state, len(state.phases[0].turns), state.flags) == ("complete", 1, [])
