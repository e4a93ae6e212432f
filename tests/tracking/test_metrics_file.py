import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.tracking.metrics_file import MetricsFile, parse_line

pytestmark = pytest.mark.quick

NAMES = st.text(st.characters(codec="utf-8"), max_size=5)
ROWS = st.lists(st.dictionaries(NAMES, st.integers() | st.floats(allow_nan=False) | NAMES, min_size=1), max_size=5)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(ROWS, st.integers(1, 9), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n"]))
def test_rows_arrive_once_however_the_writes_are_cut(tmp_path_factory, rows, size, encoding, newline):
    path = tmp_path_factory.mktemp("metrics") / "metrics"
    data = newline.join(json.dumps(row, ensure_ascii=False) for row in rows).encode(encoding)
    reader, seen = MetricsFile(str(path)), []
    for start in range(0, len(data), size):
        with path.open("ab") as file:
            file.write(data[start : start + size])
        seen += reader.read()
    assert seen == rows
    assert reader.first_bad_line() is None


def test_numbers_as_printf_and_bc_write_them():
    row = parse_line('{"a": nan, "b": -nan, "c": -inf, "d": .5, "e": -.25, "f": 3., "g": "nan .5", "h": 1.5e-3, }')
    assert math.isnan(row.pop("a")) and math.isnan(row.pop("b"))
    assert row == {"c": -math.inf, "d": 0.5, "e": -0.25, "f": 3.0, "g": "nan .5", "h": 0.0015}


def test_nested_names_are_joined_with_dots():
    assert parse_line('{"val": {"loss": 1, "top": {"5": 2}}}') == {"val.loss": 1, "val.top.5": 2}


def test_a_bad_line_costs_only_itself(tmp_path):
    path = tmp_path / "metrics"
    path.write_bytes(b'{"a": 1}\nloss=2\n[3]\n\xff\xfe\n' + b"[" * 100_000 + b'\n\n{"a": 4}\n{"a": ')
    reader = MetricsFile(str(path))
    assert reader.read() == [{"a": 1}, {"a": 4}]
    assert reader.first_bad_line() == "loss=2"


def test_a_file_that_is_rewritten_is_read_again(tmp_path):
    path = tmp_path / "metrics"
    reader = MetricsFile(str(path))
    assert reader.read() == []
    for value in (100, 200, 3, 40000):
        path.write_text(f'{{"a": {value}}}\n')
        assert reader.read() == [{"a": value}]
    assert reader.read() == []
