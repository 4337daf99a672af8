import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from sciproctor.graders.inside.wire import PREFIX, decode, encode

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
plain = st.recursive(
    st.none() | st.integers() | st.text(max_size=3) | st.sampled_from(["<f8", "|O"]), st.lists, max_leaves=8
)


def parts(message):
    data = encode(message)
    header_bytes, body_bytes = PREFIX.unpack(data[: PREFIX.size])
    assert len(data) == PREFIX.size + header_bytes + body_bytes
    return data[PREFIX.size : PREFIX.size + header_bytes], data[PREFIX.size + header_bytes :]


@seeded
@given(arrays(st.sampled_from(["<f8", ">f4", "<i4", "?"]), array_shapes(min_dims=0, min_side=0)), plain)
def test_a_message_arrives_as_it_was_sent(array, value):
    message = decode(*parts({"a": array, "value": value, "b": array.T}))
    assert message["value"] == value
    np.testing.assert_array_equal(message["a"], array)
    np.testing.assert_array_equal(message["b"], array.T)


@seeded
@given(st.lists(st.lists(plain, min_size=3, max_size=3)) | plain, st.binary(max_size=16))
def test_anything_else_is_a_value_error_or_plain_numbers(layout, body):
    with suppress(ValueError):
        assert all(
            array.dtype.kind in "fib" for array in decode(json.dumps([{}, layout]).encode(), body).values()
        )


@pytest.mark.parametrize(
    "layout", [["x", "|O", [1]], ["x", "<f8", [-1]], ["x", "<f8", [10**30]], ["x", "<f8", [0]]]
)
def test_objects_and_false_lengths_are_refused(layout):
    with pytest.raises(ValueError):
        decode(json.dumps([{}, [layout]]).encode(), bytes(8))
