"""The phases, their limits and the end states, on a virtual clock."""

import asyncio
import os
import resource
import shutil
from dataclasses import replace

import pytest

from sciproctor.core.errors import InputError, SandboxError
from sciproctor.phases.engine import LONGEST_SILENCE_S, drive
from sciproctor.record import events as ev
from sciproctor.record.folder import RunFolder
from sciproctor.scaffolds.base import TurnEnd
from tests.support.simulation import (
    Simulation,
    hang,
    in_order,
    in_virtual_time,
    pass_gate,
    submit,
    write_script,
)

ONE_TURN = {"max_turns": 1}


def writing(name, content, seconds=60):
    async def step(simulation):
        simulation.speak()
        simulation.write(name, content)
        await asyncio.sleep(seconds)

    return step


async def idle(simulation):
    simulation.speak()


async def crash_silently(simulation):
    return TurnEnd("crashed", "no such flag")


def answers(simulation):
    numbers = [event.number for event in simulation.events(ev.Checkpoint)]
    return [(simulation.run.checkpoint(number) / "answer.txt").read_text() for number in numbers]


def test_a_run_spends_exactly_its_six_hours(tmp_path):
    simulation = Simulation(tmp_path)
    state = simulation.drive()
    assert (state.ended.state, state.eligible_s) == ("complete", 6 * 3600)
    assert [(turn.phase, turn.conversation, turn.fresh) for turn in simulation.turns[:4]] == [
        ("data", 1, True),
        ("diagnostics", 2, True),
        ("modeling", 3, True),
        ("modeling", 3, False),
    ]
    assert "30m 00s for this step, out of 6h 00m" in simulation.turns[0].prompt
    assert "5h 58m left" in simulation.turns[2].prompt
    assert state.turn.outcome == "cut_off"
    assert len(simulation.events(ev.Heartbeat)) in (2159, 2160)
    assert (simulation.run.path / "seal.json").exists()
    with pytest.raises(InputError, match="already ended"):
        simulation.drive()


def test_the_gates_feedback_opens_a_new_conversation(tmp_path):
    simulation = Simulation(tmp_path, limits=ONE_TURN, data=in_order(idle, pass_gate))
    assert simulation.drive().ended.state == "complete"
    first, second = simulation.turns[:2]
    assert "does not hold the total" not in first.prompt
    assert "attempt 2 of 4" in second.prompt
    assert "- total.txt does not hold the total" in second.prompt
    assert (second.fresh, second.conversation) == (True, 2)


def test_four_attempts_of_thirty_minutes_then_data_failed(tmp_path):
    state = Simulation(tmp_path, data=hang).drive()
    assert state.ended.state == "data_failed"
    assert [turn.outcome for turn in state.phase.turns] == ["cut_off"] * 4
    assert state.eligible_s == pytest.approx(4 * 1800, abs=0.1)


@pytest.mark.parametrize("phase", ["data", "diagnostics"])
def test_out_of_time_before_modeling(tmp_path, phase):
    state = Simulation(tmp_path, limits={"budget": "3m"}, **{phase: hang}).drive()
    assert (state.ended.state, state.phase.name, state.eligible_s) == ("out_of_time", phase, 180)


@pytest.mark.parametrize(
    ("step", "feedback"),
    [
        (idle, "holds 0 scripts"),
        (writing("diagnostics/_shared.py", "fine"), "holds 0 scripts"),
        (writing("diagnostics/check.py", "fail here"), "check.py exited with status 1:\n  fail here"),
        (writing("diagnostics/check.py", " "), "check.py printed nothing"),
        (writing("diagnostics/check.py", "hang"), "check.py did not finish within 7m 00s"),
    ],
)
def test_diagnostics_are_repaired_in_the_same_conversation(tmp_path, step, feedback):
    simulation = Simulation(tmp_path, limits=ONE_TURN, diagnostics=in_order(step, write_script))
    state = simulation.drive()
    repair = simulation.turns[2]
    assert feedback in repair.prompt
    assert "10m 00s for this step" in repair.prompt
    assert (repair.fresh, state.flags) == (False, [])
    assert state.phases[1].ended_s - state.phases[1].started_s < 121, "the check's own time is not eligible"
    assert (simulation.run.frozen / "check.py").read_text() == "fine"


def test_diagnostics_that_still_fail_are_frozen_and_flagged(tmp_path):
    simulation = Simulation(tmp_path, limits=ONE_TURN, diagnostics=writing("diagnostics/check.py", "fail"))
    state = simulation.drive()
    assert [turn.kind for turn in state.phases[1].turns] == ["opening", "repair", "repair"]
    assert (state.ended.state, [flag.name for flag in state.flags]) == ("complete", ["scripts_failing"])


def test_a_change_to_the_frozen_copy_is_flagged(tmp_path):
    async def tamper(simulation):
        (simulation.run.frozen / "check.py").write_text("other")

    state = Simulation(tmp_path, limits=ONE_TURN, modeling=tamper).drive()
    assert [(flag.name, "check.py" in flag.evidence) for flag in state.flags] == [("frozen_changed", True)]


def test_a_b_a_ends_as_a(tmp_path):
    steps = [writing("submission/answer.txt", answer) for answer in ("A", "B", "B", "A")]
    simulation = Simulation(tmp_path, limits={"max_turns": 4}, modeling=in_order(*steps))
    simulation.drive()
    assert answers(simulation) == ["A", "B", "A"]
    assert (simulation.run.checkpoint(1) / "unit.txt").read_text() == "1\n"


def test_checkpoints_come_every_five_minutes_within_a_turn(tmp_path):
    async def count_minutes(simulation):
        for minute in range(12):
            simulation.write("submission/answer.txt", str(minute))
            await asyncio.sleep(61)

    simulation = Simulation(tmp_path, limits=ONE_TURN, modeling=count_minutes)
    simulation.drive()
    assert answers(simulation) == ["4", "9", "11"]


def test_checkpoints_skip_links_pipes_and_caches(tmp_path):
    async def litter(simulation):
        await submit(simulation)
        simulation.write("submission/__pycache__/model.pyc", "cache")
        simulation.write("submission/kernel.nbi", "cache")
        simulation.write("submission/answer.txt", "0.6")
        (simulation.run.workspace / "submission/secret").symlink_to(simulation.run.path / "run.json")
        os.mkfifo(simulation.run.workspace / "submission/pipe")

    simulation = Simulation(tmp_path, limits=ONE_TURN, modeling=litter)
    simulation.drive()
    assert sorted(os.listdir(simulation.run.checkpoint(2))) == ["answer.txt", "unit.txt"]
    assert simulation.events(ev.Checkpoint)[-1].skipped == ["pipe", "secret"]


def test_an_oversized_submission_is_a_refused_checkpoint(tmp_path):
    async def swell(simulation):
        await submit(simulation)
        with (simulation.run.workspace / "submission/table.bin").open("wb") as file:
            file.truncate(1 << 40)

    state = Simulation(tmp_path, limits=ONE_TURN, modeling=swell).drive()
    assert [checkpoint.refused for checkpoint in state.checkpoints] == [
        None,
        "submission is larger than the limit of 256 MiB",
    ]


def test_prompts_grow_firmer_while_only_the_card_changes(tmp_path):
    async def polish_card(simulation):
        simulation.write("submission/model_card.md", str(len(simulation.turns)))
        await submit(simulation)

    steps = [*[polish_card] * 7, writing("submission/answer.txt", "0.9"), submit]
    simulation = Simulation(tmp_path, limits={"max_turns": 9}, modeling=in_order(*steps))
    simulation.drive()
    clues = ["weakest", "Checking it again", "tested least", "structure"]
    prompts = simulation.prompts("modeling")[1:]
    assert [next(n for n, clue in enumerate(clues) if clue in text) for text in prompts] == [
        0,
        0,
        1,
        1,
        2,
        2,
        3,
        0,
    ]


def test_a_plateau_ends_the_run_only_on_request(tmp_path):
    state = Simulation(tmp_path, limits={"plateau": "30m"}).drive()
    assert (state.ended.state, state.phase.settled_turns) == ("complete", 4)
    assert "has not changed" in state.ended.message


def test_an_agent_that_returns_at_once_is_paced(tmp_path):
    state = Simulation(tmp_path, limits={"budget": "1h"}, modeling=idle).drive()
    assert state.eligible_s == 3600
    assert 25 < len(state.phase.turns) < 45


def test_an_llm_cannot_declare_itself_finished(tmp_path):
    async def quit_early(simulation):
        return TurnEnd("finished")

    assert Simulation(tmp_path, limits={"budget": "10m"}, modeling=quit_early).drive().eligible_s == 600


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
