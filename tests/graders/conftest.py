import pytest

from sciproctor.graders.base import GradeOptions
from tests.support.machine import any_sandbox


@pytest.fixture(scope="session")
def options():
    return GradeOptions(sandbox=any_sandbox(), jobs=2)
