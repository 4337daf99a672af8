import pytest

from tests.support.cli import sciproctor, sciproctor_json
from tests.support.machine import backend


@pytest.fixture
def bare_machine(tmp_path):
    return {"PATH": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none", "COLUMNS": "400"}


def test_a_machine_with_no_isolation_is_told_how_to_get_some(bare_machine):
    lines = sciproctor("doctor", env=bare_machine, status=1).stdout.splitlines()
    rows = {line.split()[0]: line for line in lines if line}
    assert "Install and start Docker" in rows["docker"]
    assert "unavailable" in rows["bubblewrap"]
    assert "works" in rows["local"]
    assert "isolates nothing" in rows["local"]


def test_one_sandbox_can_be_asked_about(bare_machine):
    report = sciproctor_json("doctor", "--sandbox", "local", env=bare_machine)
    assert [(found["name"], found["available"]) for found in report["sandboxes"]] == [("local", True)]
    assert report["auto"] is None
    assert "docker" in sciproctor("doctor", "--sandbox", "dokcer", status=2).stderr


@pytest.mark.slow
def test_every_sandbox_is_really_started():
    names = [backend(name).name for name in ("docker", "bubblewrap", "apptainer", "local")]
    report = sciproctor_json("doctor")
    assert [found["name"] for found in report["sandboxes"] if found["start_s"]][:4] == names
    assert report["auto"] == "docker"
