import json

import pytest

from sciproctor.core.errors import InputError
from sciproctor.tasks.enso.parsed_references import load_references
from sciproctor.tasks.enso.references import read_references, references_digest, write_references
from tests.support.enso_models import linear_references


def test_the_cache_never_changes_what_a_dataset_holds(tmp_path, monkeypatch):
    monkeypatch.setenv("SCIPROCTOR_CACHE", str(tmp_path / "cache"))
    write_references(tmp_path, linear_references())
    digest = references_digest(read_references(tmp_path))
    assert [references_digest(load_references(tmp_path)) for _ in range(2)] == [digest] * 2

    (entry,) = (tmp_path / "cache/references").iterdir()
    entry.write_bytes(entry.read_bytes()[:500])
    assert references_digest(load_references(tmp_path)) == digest

    counts = tmp_path / "grader_obs/event_counts.json"
    counts.write_text(json.dumps(json.loads(counts.read_text()) | {"EN": 31}))
    assert [load_references(tmp_path).event_counts["EN"] for _ in range(2)] == [31, 31]
    (tmp_path / "grader_obs/lon_sst.mat").unlink()
    with pytest.raises(InputError, match=r"lacks lon_sst\.mat"):
        load_references(tmp_path)
