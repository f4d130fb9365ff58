import itertools

import pytest

from crabsight.core.parallel import prefetch_map


def test_results_come_in_order_and_only_a_few_in_advance():
    taken = itertools.count()
    assert [*itertools.islice(prefetch_map(str, taken, threads=2), 4)] == ["0", "1", "2", "3"]
    assert next(taken) == 6


def test_an_error_of_the_items_follows_the_results_before_it():
    results = prefetch_map(str, (6 // divisor for divisor in (3, 2, 1, 0)))
    assert [*itertools.islice(results, 3)] == ["2", "3", "6"]
    with pytest.raises(ZeroDivisionError):
        next(results)
