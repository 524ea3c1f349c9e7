"""The loop that runs the rows of a case in a worker."""

import pytest

from difffuzz.backends.rows import run_rows


def rows_of(*errors, probe=lambda: None, **options):
    """Run a row for each error, where None is a row that works. Return the rows that ran, and the outcomes."""
    ran = []

    def run(row):
        ran.append(row)
        if errors[row]:
            raise errors[row]

    return ran, [(each.rows, each.status, each.message) for each in run_rows(len(errors), run, probe, **options)]


A, B = ValueError("a"), ValueError("b")


def test_rows_that_work_have_no_outcome_here():
    assert rows_of(None, None) == ([0, 1], [])


def test_rows_that_raise_are_grouped_by_their_message():
    raised = [((0, 3), "raised", "ValueError: a"), ((2,), "raised", "ValueError: b")]
    assert rows_of(A, None, B, A) == ([0, 1, 2, 3], raised)


def test_once_the_first_rows_raise_alike_the_others_are_not_run():
    assert rows_of(A, A, None, None, patience=2) == ([0, 1], [((0, 1, 2, 3), "raised", "ValueError: a")])


@pytest.mark.parametrize("errors", [(None, A, A, None), (B, A, A, None), (A, None, A, None)])
def test_all_rows_are_run_if_one_of_the_first_fares_otherwise(errors):
    assert rows_of(*errors, patience=2)[0] == [0, 1, 2, 3]


def test_a_row_that_leaves_the_process_unusable_is_blamed_and_the_later_ones_are_not():
    health = iter([1, 0])
    ran, outcomes = rows_of(A, A, B, None, None, probe=lambda: 1 / next(health))
    assert ran == [0, 1, 2]
    assert [each[:2] for each in outcomes] == [((0, 1), "raised"), ((2,), "poisoned"), ((3, 4), "skipped")]


def test_a_last_row_that_leaves_the_process_unusable_skips_none():
    assert rows_of(None, A, probe=lambda: 1 / 0)[1] == [((1,), "poisoned", "ValueError: a")]


def test_a_fatal_exception_is_left_to_the_caller():
    with pytest.raises(MemoryError):
        rows_of(A, MemoryError(), fatal=(MemoryError,))
