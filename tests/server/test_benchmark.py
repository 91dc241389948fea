"""The speed benchmark's arithmetic."""

import pytest

from bench.comparison import Row, median_interval


@pytest.mark.parametrize(("size", "ranks"), [(1, None), (5, None), (6, (1, 6)), (12, (3, 10)), (60, (22, 39))])
def test_interval_has_the_ranks_of_the_sign_tests_table(size, ranks):
    assert median_interval(list(range(size, 0, -1))) == ranks


def test_ratio_is_taken_within_pairs():
    assert str(Row("x", "ms", [(1, 2), (30, 10), (10, 20)])) == "| x | ms | 10.0 | 10.0 | 0.500 |  |"
