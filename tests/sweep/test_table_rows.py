import pytest

from farm.sweep.table_rows import show_trials

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"", b"2 b\n3 c\n"),
        (b"# mine\r\n1 \xff\r\n3 c\r\n", b"# mine\r\n1 \xff\r\n3 c\r\n2 b\n"),
        (b"1 no newline", b"1 no newline\n2 b\n3 c\n"),
        (b"2 old\nmine\n3 c\n3 c\n", b"mine\n2 b\n3 c\n"),
        (b"\xef\xbb\xbf2 b\n", b"\xef\xbb\xbf2 b\n3 c\n"),
    ],
)
def test_each_trial_gets_one_row_and_other_lines_stay(tmp_path, before, after):
    (tmp_path / "table.dat").write_bytes(before)
    show_trials(tmp_path / "table.dat", {3: "c", 2: "b"})
    assert (tmp_path / "table.dat").read_bytes() == after
