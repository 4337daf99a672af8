import os
from pathlib import Path

import pytest

from tests.support.machine import SECRET_NAME

for name in [name for name in os.environ if SECRET_NAME.search(name)]:
    del os.environ[name]  # no test may reach a real provider, or depend on the developer's settings


@pytest.fixture(scope="session")
def observations():
    """A dataset folder of real observations, which are never committed."""
    folder = os.environ.get("SCIPROCTOR_TEST_OBSERVATIONS")
    if not folder:
        pytest.skip("set SCIPROCTOR_TEST_OBSERVATIONS to a folder of real observations")
    return Path(folder).resolve()
