import ast
import subprocess
import sys
from pathlib import Path

import pytest

import sciproctor

PROMISED = """
    Task Exam GatedPhase FrozenPhase OpenPhase Figure StoredDataset Condition BlockedWork
    build_once cache_dir read_file
    Grader GradeOptions Dataset Result Flag Spread Worker run_test Simplification Reduction
    Scaffold AgentSettings Desk Turn TurnEnd run_command
    Sandbox SandboxSpec Mount Process
    RunFolder RunScores find_runs load_task grade_run grade_submission
    ProctorError InputError InvalidSubmission ModelRefusal SandboxError SandboxUnavailable
"""


def test_the_names_are_those_promised_and_documented():
    assert sorted(sciproctor.__all__) == dir(sciproctor) == sorted(PROMISED.split())
    guide = (Path(__file__).parents[1] / "docs" / "adding-a-task.md").read_text()
    assert [name for name in sciproctor.__all__ if f"`{name}`" not in guide] == []
    with pytest.raises(AttributeError):
        sciproctor.Engine  # noqa: B018


def test_type_checkers_see_what_programs_get():
    seen = {
        alias.name: node.module
        for node in ast.walk(ast.parse(Path(sciproctor.__file__).read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("sciproctor.")
        for alias in node.names
    }
    assert seen == {name: getattr(sciproctor, name).__module__ for name in sciproctor.__all__}


def test_importing_the_package_imports_nothing_of_it():
    script = "import sys, sciproctor; print([name for name in sys.modules if name.startswith('sciproctor.')])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
