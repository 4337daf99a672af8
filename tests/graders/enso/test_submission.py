import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sciproctor.core.errors import InvalidSubmission
from sciproctor.graders.base import GradeOptions
from sciproctor.graders.enso.submission import MAX_PARAMS_BYTES, Submission
from tests.support.enso_models import write_submission


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (write_submission(tmp_path) / name).write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return Submission.read(tmp_path, GradeOptions(**options))

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_params_are_read_as_editors_save_them(read, encoding):
    assert read("params.json", '{\r\n"Niño": 1e-3\r\n}\r\n'.encode(encoding)).params == {"Niño": 0.001}


@pytest.mark.parametrize(
    ("meta", "offset"),
    [
        ('{"display_name": "A model", "round": "round_72", "calendar_offset": -1.0}', -1),
        ('\ufeff{"Calendar offset": " −2 "}', -2),
        ('{"calendar_offset": null}', 0),
        ("{}", 0),
    ],
)
def test_the_declared_offset_is_read_and_the_flag_overrides_it(read, meta, offset):
    assert read("meta.json", meta).offset == offset
    assert read("meta.json", meta, offset=0).offset == 0


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        *(
            ("meta.json", f'{{"calendar_offset": {value}}}', "calendar_offset must be a whole number")
            for value in ("0.5", "true", "NaN", "1e9", "[1]", '"January"')
        ),
        ("meta.json", '{"calendar_offset": 1, "calendarOffset": 2}', "more than once"),
        ("meta.json", "", "meta.json is not valid JSON"),
        ("params.json", '{\n"a": 1,\n}', "params.json is not valid JSON.*line [23]"),
        ("params.json", "[1]", "params.json must hold one JSON object"),
        pytest.param("params.json", "[" * 100_000, "nested more than 32", id="deep"),
        pytest.param("params.json", None, "params.json is larger than the limit of 16 MiB", id="large"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(read, name, content, reason):
    with pytest.raises(InvalidSubmission, match=reason):
        read(name, " " * (MAX_PARAMS_BYTES + 1) if content is None else content)


def test_missing_files_are_named(tmp_path):
    (write_submission(tmp_path / "inner") / "params.json").unlink()
    with pytest.raises(InvalidSubmission, match=r"no model\.py, but there is inner/model\.py"):
        Submission.read(tmp_path, GradeOptions())
    with pytest.raises(InvalidSubmission, match=r"no params\.json"):
        Submission.read(tmp_path / "inner", GradeOptions())


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.integers() | st.floats() | st.text() | st.booleans() | st.integers(-1300, 1300).map(float))
def test_an_offset_is_either_exactly_what_was_written_or_refused(read, value):
    with suppress(InvalidSubmission):
        assert read("meta.json", json.dumps({"calendar_offset": value})).offset == float(value)
        assert not isinstance(value, bool)
