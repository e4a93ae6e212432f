import pytest

from farm.search.board import join_attempts


@pytest.mark.quick
@pytest.mark.parametrize(
    ("attempts", "curve"),
    [
        ([[9, 6, 4], [3.5, 3]], [9, 6, 4, 3.5, 3]),  # resumed from a checkpoint
        ([[9, 6, 4], [8.8, 6.1]], [8.8, 6.1]),  # began again
        ([[9, 6, 4], []], [9, 6, 4]),
        ([[], [9], [9, 6], [5]], [9, 6, 5]),
    ],
)
def test_the_attempts_of_a_case_make_one_curve(attempts, curve):
    assert list(join_attempts(attempts)) == curve
