"""The Python functions, as a notebook or a program calls them."""

import asyncio
import io
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import sciproctor as sp
from tests.support.campaigns import own_cores, toy_campaign
from tests.support.examinee import examinee, place
from tests.support.finished import finished_run
from tests.support.machine import any_sandbox
from tests.support.provider import StreamFault, StrictProvider


def toy(provider, out, **options):
    model = {"model": "openai/scripted", "api_base": provider.api_base("openai/scripted"), "prices": (1, 2)}
    return sp.run(task="toy", sandbox=any_sandbox(), max_turns=1, out=out, **model, **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    async def in_a_notebook():
        return toy(provider, str(tmp_path_factory.mktemp("runs") / "<b>one"), progress=False)

    with StrictProvider(examinee()) as provider:
        return asyncio.run(in_a_notebook())


@pytest.mark.slow
def test_only_a_baseline_that_was_run_just_now_is_graded_as_the_task_s_own(tmp_path, monkeypatch):
    grader, seen = type(sp.load_task("toy").grader()), []
    grade = grader.grade
    monkeypatch.setattr(grader, "grade", lambda *given: seen.append(given[-1].trusted) or grade(*given))
    monkeypatch.setattr("sciproctor.graders.submissions._recall", lambda _: None)
    own = sp.run(task="toy", agent="baseline", sandbox=any_sandbox(), out=tmp_path / "own")
    sp.grade(own)
    with StrictProvider(examinee()) as provider:
        toy(provider, tmp_path / "agent")
    assert seen == [True, False, False]


def test_a_run_is_made_inside_an_event_loop_and_says_what_it_is(run):
    assert (sp.status(run).state, run.scores().final.composite) == ("complete", 0.5)
    assert all(words in repr(run) for words in ("state=complete", "score=0.5000", "model=openai/scripted"))
    assert repr(run.scores().final) == "<Result composite=0.5000, answer=0.5000>"
    assert "final=0.5000" in repr(run.scores())
    for page in (run._repr_html_(), run.scores()._repr_html_(), run.scores().final._repr_html_()):
        assert "0.5000" in page and "<b>" not in page


def test_everything_works_off_the_main_thread(run, tmp_path):
    def work():
        again = sp.run(task="toy", agent="baseline", sandbox=any_sandbox(), out=tmp_path / "run")
        verdict = sp.verify(run, regrade=True, sandbox=any_sandbox())
        return sp.grade(again, sandbox=any_sandbox()).final.status, verdict.passed, sp.report(again, run)

    with ThreadPoolExecutor() as thread:
        status, passed, report = thread.submit(work).result()
    assert (status, passed, report.path) == ("scored", True, None)
    assert "srcdoc=" in report._repr_html_()


def test_the_tables_agree_with_the_status_and_the_export(run):
    folder, status = str(run.path.parent), run.status()
    ((_, row),) = sp.runs_table(folder, run).iterrows()
    assert (row.run, row.final, row.answer, row.cost_usd) == ("<b>one", 0.5, 0.5, status.cost_usd)
    calls = sp.calls_table(sp.find_runs(folder))
    assert list(calls.call) == list(range(1, status.calls + 1))
    assert dict(calls.groupby("phase").output.sum()) == {
        each.name: each.tokens.output for each in status.phases
    }
    exported, table = pd.read_csv(io.StringIO(sp.export(run, format="csv"))), sp.checkpoints_table(folder)
    assert list(table.columns) == list(exported.columns)
    assert list(table.composite) == list(exported.composite) == [0.5]


def test_a_table_has_its_columns_without_a_run_and_a_row_for_a_damaged_one(tmp_path):
    assert {"final", "cost_usd"} <= set(sp.runs_table(tmp_path).columns)
    (finished_run(tmp_path).path / "run.json").write_text("{")
    assert list(sp.runs_table(tmp_path).state) == ["damaged"]


def test_a_report_serves_as_its_path(run, tmp_path):
    with open(sp.report(str(run.path), out=tmp_path / "a.html")) as page:
        assert "0.5" in page.read()


@pytest.mark.parametrize(
    "call",
    [
        lambda place: sp.run(agent="baseline", task="toy", budget="6"),
        lambda place: sp.run(agent="baseline", task="toy", sandbox="local", out=place / "file/run"),
        lambda place: sp.run(model="openai/m", prices=("a", "b")),
        lambda place: sp.resume(place),
        lambda place: sp.grade(place / "nothing", task="toy"),
        lambda place: sp.report(place / "nothing", place / "neither"),
        lambda place: sp.runs_table(place / "file"),
        lambda place: sp.run_campaign(place / "file"),
    ],
)
def test_bad_input_raises_our_own_error(tmp_path, call):
    (tmp_path / "file").touch()
    with pytest.raises(sp.InputError):
        call(tmp_path)


def test_ctrl_c_suspends_the_run_and_then_interrupts_the_caller(tmp_path):
    pressed, before = [], signal.getsignal(signal.SIGINT)

    def script(request):
        if place(request) == ("modeling", 0) and not pressed:
            pressed.append(os.kill(os.getpid(), signal.SIGINT))
            return StreamFault("stalled")
        return examinee()(request)

    with StrictProvider(script) as provider:
        with pytest.raises(KeyboardInterrupt) as stopped:
            toy(provider, tmp_path / "run")
        assert (stopped.value.result.status().state, signal.getsignal(signal.SIGINT)) == ("suspended", before)
        assert sp.resume(tmp_path / "run").scores().final.composite == 0.5


@pytest.mark.slow
async def test_a_campaign_runs_inside_an_event_loop(tmp_path, monkeypatch):
    with own_cores() as variables:
        monkeypatch.setattr(os, "environ", os.environ | variables)
        summary = sp.run_campaign(str(toy_campaign(tmp_path)), out=tmp_path / "out")
    assert (summary.succeeded, list(sp.runs_table(tmp_path / "out").state)) == (True, ["complete"])
