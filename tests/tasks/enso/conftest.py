import shutil

import pytest

from sciproctor.core.condition import Condition
from sciproctor.tasks.enso.recipe import PRODUCTS
from sciproctor.tasks.enso.standins import stand_in
from sciproctor.tasks.enso.task import EnsoTask


@pytest.fixture(scope="session")
def twin():
    return EnsoTask("twin")


@pytest.fixture(scope="session")
def references(twin):
    return twin.source.references


@pytest.fixture(scope="session")
def fields(references):
    return {product: stand_in(product, references) for product in PRODUCTS}


@pytest.fixture(scope="session")
def exam(twin):
    return twin.exam(Condition())


@pytest.fixture(scope="session")
def anonymized(twin):
    return twin.exam(Condition(anonymize_calendar=True))


@pytest.fixture
def cache(twin, references, tmp_path, monkeypatch):
    """An empty cache."""
    monkeypatch.setenv("SCIPROCTOR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(twin, cache, tmp_path):
    """A dataset folder with references and no fields."""
    shutil.copytree(twin.source.folder / "grader_obs", tmp_path / "données 1" / "grader_obs")
    return tmp_path / "données 1"
