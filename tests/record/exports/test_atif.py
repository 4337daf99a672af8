import json

import pytest
from atif import Trajectory

from sciproctor.core.errors import InputError
from sciproctor.proxy.scripted import ScriptedProvider
from sciproctor.record import events as ev
from sciproctor.record.exports.atif import export_atif
from tests.support.examinee import TOY, examinee
from tests.support.machine import backend
from tests.support.records import hostile_run, recording, sample_run
from tests.support.runs import sit


def validated(run):
    return Trajectory.model_validate_json(export_atif(run))


def answers(trajectory):
    """Each call's arguments, with the result that names it."""
    pairs = []
    for step in trajectory.steps:
        results = (
            {each.source_call_id: each.content for each in step.observation.results}
            if step.observation
            else {}
        )
        pairs += [(call.arguments, results.get(call.tool_call_id)) for call in step.tool_calls or ()]
    return pairs


def test_steps_hold_what_the_model_saw_and_the_rest_is_extra(tmp_path):
    record = sample_run(tmp_path / "run")
    record.score(0.25, 0.75)
    trajectory = validated(record.run)
    assert [step.source for step in trajectory.steps] == ["user", "agent"] * 3 + ["agent"] * 3
    step = trajectory.steps[1]
    assert (step.message, step.reasoning_content, step.extra["phase"]) == ("Listing.", "Look first.", "data")
    assert (step.metrics.prompt_tokens, step.metrics.cached_tokens, step.metrics.cost_usd) == (
        1000,
        800,
        0.25,
    )
    assert answers(trajectory)[1] == ({"command": "python check.py"}, "ZeroDivisionError")
    assert (trajectory.final_metrics.total_prompt_tokens, trajectory.final_metrics.total_cost_usd) == (
        6000,
        1.5,
    )
    assert trajectory.extra["scores"]["final"]["composite"] == 0.75
    checkpoints = [event for event in trajectory.extra["events"] if event["kind"] == "checkpoint"]
    assert [event["after_step"] for event in checkpoints] == [6, 7]


def test_calls_without_ids_or_with_the_same_id_keep_their_own_results(tmp_path):
    def calls(call_id, *numbers):
        parts = [{"functionCall": {"name": "f", "id": call_id, "args": {"n": n}}} for n in numbers]
        return {"candidates": [{"content": {"parts": parts}}]}

    def results(call_id, *texts):
        parts = [{"functionResponse": {"id": call_id, "response": {"output": text}}} for text in texts]
        return {"contents": [{"role": "user", "parts": parts}]}

    with recording(tmp_path / "run") as record:
        record.call(calls(None, 0), wire="gemini")
        record.call(calls(None, 1, 2), wire="gemini")
        record.call(calls("same", 3), results("made-up", "one", "two"), "gemini")
        record.call(calls("same", 4), results("same", "three"), "gemini")
        record.call({}, results("same", "four", "stray"), "gemini")
    trajectory = validated(record.run)
    assert [result for _, result in answers(trajectory)] == [None, "one", "two", "three", "four"]
    assert len({call.tool_call_id for step in trajectory.steps for call in step.tool_calls or ()}) == 5
    assert trajectory.steps[-2].observation.results[0].content == "stray"


def test_a_command_that_no_model_asked_for_is_a_step_without_metrics(tmp_path):
    with recording(tmp_path / "run") as record:
        record.add(ev.ToolRan(command="python data.py", output="done"))
    trajectory = validated(record.run)
    assert (trajectory.steps[0].llm_call_count, trajectory.steps[0].metrics) == (0, None)
    assert answers(trajectory) == [({"command": "python data.py"}, "done")]


def test_whatever_a_model_sends_gives_strict_json(tmp_path):
    assert export_atif(hostile := hostile_run(tmp_path / "hostile").run).replace("\n", "").isprintable()
    assert r"\ud800" in validated(hostile).steps[1].message
    with recording(tmp_path / "run") as record:
        record.say("", {"x": float("nan"), "deep": json.loads("[" * 300 + "]" * 300)})
    assert answers(validated(record.run))[0][0]["x"] == "nan"


def test_a_run_without_steps_is_refused(tmp_path):
    with recording(tmp_path / "run") as record, pytest.raises(InputError, match="no steps"):
        export_atif(record.run)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["native", "claude-code"])
async def test_a_real_run_is_valid_and_whole(tmp_path, agent):
    if agent != "native":
        backend("bubblewrap")
    with ScriptedProvider(examinee()) as provider:
        run = await sit(tmp_path, provider, agent=agent, settings={"context_window": 200_000})
    trajectory = validated(run)
    assert [arguments["command"] for arguments, _ in answers(trajectory)] == [
        each for (each,) in TOY.values()
    ]
    assert "12" in answers(trajectory)[0][1] and "submitted" in answers(trajectory)[2][1]
    assert sum(step.source == "agent" for step in trajectory.steps) == run.status().calls
    assert sum(step.source == "user" for step in trajectory.steps) == 3
