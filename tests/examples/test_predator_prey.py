"""The second exam, installed as a package of its own and used through the ordinary commands."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sciproctor import Condition, RunFolder
from tests.support.campaigns import own_cores
from tests.support.cli import sciproctor, sciproctor_json
from tests.support.machine import any_sandbox

PLUGIN = Path(__file__).parents[2] / "examples" / "predator-prey"
TRUE_LAW = """
import numpy as np
from scipy.integrate import odeint

def simulate(prey, predators, days):
    r, k, a, h, e, m = np.array([0.8, 10, 1, 3, 0.6, 0.27]) * np.random.default_rng(0).uniform(0.9, 1.1, 6)
    def tendency(x, _):
        eaten = a * x[0] * x[1] / (h + x[0])
        return [r * x[0] * (1 - x[0] / k) - eaten, e * eaten - m * x[1]]
    return odeint(tendency, [prey, predators], days)
"""


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", site, PLUGIN], check=True)
    with own_cores() as variables:
        yield variables | {"PYTHONPATH": os.pathsep.join([str(site), os.environ["PYTHONPATH"]])}


@pytest.fixture
def task(monkeypatch):
    monkeypatch.syspath_prepend(PLUGIN)
    from predator_prey.task import PredatorPrey

    return PredatorPrey("pond:12345")


def test_it_uses_only_the_public_names():
    modules = {
        name
        for file in PLUGIN.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in (
            [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
        )
    }
    assert {name for name in modules if name.startswith("sciproctor")} == {"sciproctor"}


@pytest.mark.parametrize(
    ("table", "feedback"),
    [
        (None, "is missing"),
        (b"", "a row for each day"),
        (b"\xff\xfe", "must hold numbers"),
        (b"day,prey,predators\n0,1\n", "must hold numbers"),
        (b"0" * (2 << 20), "larger than the limit"),
        (
            b"day,prey,predators\n" + b"".join(b"%d,nan,1\n" % day for day in range(120)),
            "prey is wrong on 120",
        ),
    ],
    ids=["missing", "empty", "binary", "ragged", "huge", "wrong"],
)
def test_the_gate_says_what_is_wrong(task, tmp_path, table, feedback):
    exam = task.exam(Condition())
    if table is not None:
        (tmp_path / "populations.csv").write_bytes(table)
    assert feedback in exam.phases[0].gate(tmp_path)[0]
    assert "12345" not in str(exam.data)


@pytest.mark.slow
def test_run_watch_grade_report_and_verify(env, tmp_path):
    run = tmp_path / "run"
    sciproctor("run", "--task", "predator-prey", "--agent", "baseline", "--out", run, "--no-grade", env=env)
    scores = sciproctor_json("grade", run, env=env)
    final = scores["final"]
    assert 0 < scores["yardsticks"]["reference"]["composite"] < final["composite"] < 0.9
    assert final["composite"] == pytest.approx((final["forecast"] + final["disturbance"]) / 2)
    assert "complete" in sciproctor("watch", run, env=env).stdout
    sciproctor("report", run, "--out", tmp_path / "report.html", env=env)
    page = (tmp_path / "report.html").read_text()
    assert "disturbance" in page.lower() and f"{final['composite']:.3f}"[:4] in page
    sciproctor("verify", run, env=env)


@pytest.mark.slow
def test_the_true_law_scores_one_and_a_broken_model_is_invalid(env, tmp_path):
    def grade(source, **options):
        (tmp_path / "model.py").write_text(source)
        arguments = ("grade", tmp_path, "--task", "predator-prey", "--sandbox", any_sandbox())
        return sciproctor_json(*arguments, env=env, **options)

    assert grade(TRUE_LAW)["composite"] == pytest.approx(1, abs=1e-3)
    assert "shape" in grade("def simulate(prey, predators, days): return days", status=1)["reason"]


@pytest.mark.slow
def test_its_campaign(env, tmp_path):
    ready = sciproctor_json("prepare", PLUGIN / "campaign.toml", env=env)["ready"]
    assert [item["kind"] for item in ready] == ["runtime", "data", "data", "data", "agent"]
    summary = sciproctor_json("campaign", PLUGIN / "campaign.toml", "--out", tmp_path, env=env)
    assert len({run["composite"] for run in summary["runs"]}) == 3
    assert [RunFolder.open(tmp_path / run["name"]).settings.data for run in summary["runs"]] == [
        f"pond:{seed}" for seed in (1, 2, 3)
    ]
    assert "baseline" in sciproctor("report", tmp_path, cwd=tmp_path, env=env).stdout
