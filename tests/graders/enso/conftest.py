import pytest

from sciproctor.graders.enso.submission import Submission
from tests.support.enso_models import PLAIN, linear_references, write_submission


@pytest.fixture(scope="session")
def references():
    return linear_references()


@pytest.fixture
def submit(tmp_path, options):
    """A submission whose step has this body."""

    def submit(body=PLAIN, **changes):
        return Submission.read(write_submission(tmp_path, body), options.model_copy(update=changes))

    return submit
