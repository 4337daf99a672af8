import re
from pathlib import Path

import pytest

from sciproctor.scaffolds.agents import define_agent, resolve_agent
from sciproctor.scaffolds.check import agent_to_check, check_agent
from tests.support.cli import sciproctor, sciproctor_json
from tests.support.machine import any_sandbox, backend
from tests.support.parrot import RUN, parrot_file

ROOT = Path(__file__).parents[2]
CHECKS = ["install", "turn", "prompt", "tool", "history", "fresh", "search"]


def guide_blocks(language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs/agents.md").read_text(), re.DOTALL)


async def flaws(name, sandbox=None):
    findings = check_agent(agent_to_check(name), backend(sandbox or any_sandbox()))
    return {finding.name: finding async for finding in findings if finding.status != "passed"}


def register(folder, monkeypatch, line):
    info = folder / "mine-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 0\n")
    (info / "entry_points.txt").write_text(f"[sciproctor.scaffolds]\n{line}\n")
    monkeypatch.syspath_prepend(folder)


async def test_the_native_scaffold_passes_whatever_model_its_file_names(tmp_path):
    model = 'id = "anthropic/claude-opus-5"\nreasoning_effort = "high"\napi_key_env = "UNSET"'
    (tmp_path / "mine.toml").write_text(f'extends = "native"\n[model]\n{model}')
    assert await flaws(str(tmp_path / "mine.toml")) == {}


async def test_the_guides_python_scaffold_passes(tmp_path, monkeypatch):
    (tmp_path / "tiny.py").write_text(guide_blocks("python")[0])
    register(tmp_path, monkeypatch, "tiny = tiny:Tiny")
    assert define_agent("tiny").description == "One shell tool in a loop."
    assert await flaws("tiny") == {}


def test_the_guides_files_are_real(tmp_path):
    variant, example, _ = guide_blocks("toml")
    assert example == (ROOT / "examples/mini-swe-agent.toml").read_text()
    (tmp_path / "variant.toml").write_text(variant)
    assert resolve_agent(str(tmp_path / "variant.toml")).model.compact_at == 150_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "keys", "check", "diagnosis"),
    [
        ([], {"install": "echo no such version; exit 3"}, "install", "no such version"),
        ([], {"first_turn": ["not-installed"]}, "turn", "exit status 127"),
        ([], {"first_turn": ["true"]}, "turn", "without a model call"),
        (["--expand"], {}, "prompt", "altered"),
        (["--tools=edit"], {}, "tool", "tools offered: edit"),
        (["--cd={{ home }}"], {}, "tool", "work elsewhere"),
        ([], {"next_turn": RUN}, "history", "earlier replies were gone"),
        (["--session={{ workspace }}/session", "--resume"], {}, "fresh", "earlier conversation"),
        (["--tools=bash,grep_search,WebSearch"], {}, "search", "turn off WebSearch;"),
    ],
)
async def test_each_fault_fails_its_own_check(tmp_path, flags, keys, check, diagnosis):
    found = await flaws(parrot_file(tmp_path, *flags, **keys))
    assert {name: finding.status for name, finding in found.items()} == {check: "failed"}
    assert diagnosis in found[check].detail


def test_the_list_survives_a_broken_plugin(tmp_path, monkeypatch):
    register(tmp_path, monkeypatch, "broken = nowhere:Nothing")
    listed = sciproctor_json("agents", env={"PYTHONPATH": str(tmp_path)})["agents"]
    agents = {agent["name"]: agent for agent in listed}
    assert "fails to load" in agents["broken"]["error"]
    assert agents["codex"]["version"] == define_agent("codex").options["version"]
    assert "Codex" in agents["codex"]["description"] and agents["native"]["error"] is None


@pytest.mark.slow
def test_the_command_reports_a_failure_as_text(tmp_path):
    shout = ["sh", "-c", r"printf '\033[2J[red]no key'; exit 4"]
    done = sciproctor("agents", "check", parrot_file(tmp_path, first_turn=shout), status=1)
    assert "exit status 4: \\x1b[2J[red]no key" in done.stdout
    assert "uses no model" in sciproctor("agents", "check", "baseline", status=2).stderr


@pytest.mark.slow
def test_the_worked_example_passes():
    example = ROOT / "examples/mini-swe-agent.toml"
    report = sciproctor_json("agents", "check", example, "--sandbox", backend("bubblewrap").name)
    statuses = {check["name"]: check["status"] for check in report["checks"]}
    assert report["passed"] and statuses == dict.fromkeys(CHECKS, "passed") | {"history": "skipped"}
