"""Input far past each limit is refused by the real command, under a cap on its memory and processor time."""

import resource
import subprocess
import sys

import pytest

from tests.support.cli import COMMAND

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory limits"),
]

MEMORY_CAP_BYTES = 1 << 30
PROCESSOR_CAP_S = 30
GATE = """
import pathlib, sciproctor
exam = sciproctor.load_task("enso", "twin").exam(sciproctor.Condition())
print(exam.phases[0].gate(pathlib.Path(".")))
"""


def capped(command, folder):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (PROCESSOR_CAP_S, PROCESSOR_CAP_S))

    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, preexec_fn=cap)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def enormous(path):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.truncate(1 << 40)


@pytest.mark.parametrize("command", ["run --dry-run --agent", "conditions show", "campaign"])
@pytest.mark.parametrize(
    ("content", "clue"),
    [
        (None, "limit of 1 MiB"),
        ("a = " + "[" * 500_000, "32 levels"),
        ("a" + ".a" * 400_000 + "=1", "32 levels"),
    ],
    ids=["large", "nested", "dotted"],
)
def test_settings_files(tmp_path, command, content, clue):
    if content:
        (tmp_path / "a.toml").write_text(content)
    else:
        enormous(tmp_path / "a.toml")
    status, said = capped([*COMMAND, *command.split(), "a.toml"], tmp_path)
    assert (status, clue in said) == (2, True), said


def test_a_submission_of_a_terabyte(tmp_path):
    enormous(tmp_path / "model.py")
    status, said = capped([*COMMAND, "grade", ".", "--task", "toy", "--sandbox", "local"], tmp_path)
    assert (status, "limit of 256 MiB" in said) == (1, True), said


def test_a_submission_of_very_many_files(tmp_path):
    for number in range(20_000):
        (tmp_path / str(number)).touch()
    status, said = capped([*COMMAND, "grade", ".", "--task", "toy", "--sandbox", "local"], tmp_path)
    assert (status, "limit of 2000 files" in said) == (1, True), said


def test_a_table_of_a_terabyte(tmp_path):
    enormous(tmp_path / "processed/indices.csv")
    status, said = capped([sys.executable, "-c", GATE], tmp_path)
    assert (status, "limit of 4 MiB" in said) == (0, True), said
