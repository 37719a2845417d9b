import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grainsort.lots.lot import Conflict
from grainsort.lots.receipts import MAX_SENDERS, WINDOW, Receipts


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 100) | st.just(2**64 - 1))))
def test_a_batch_is_new_exactly_once_across_restarts(batches):
    stored, counted = b"", set()
    for sender, sequence in batches:
        receipts = Receipts(stored)
        if any(other == sender and later - sequence >= WINDOW for other, later in counted):
            with pytest.raises(Conflict, match="too far behind"):
                receipts.enter(sender, sequence)
        else:
            assert receipts.enter(sender, sequence) == ((sender, sequence) not in counted)
            counted.add((sender, sequence))
        stored = receipts.to_bytes()


def test_a_busy_sender_outlasts_any_number_of_brief_ones():
    receipts = Receipts()
    for brief in range(2, 3 * MAX_SENDERS):
        receipts.enter(1, brief)
        receipts.enter(brief, 1)
        assert not receipts.enter(1, brief)
    assert len(receipts.to_bytes()) == 24 * MAX_SENDERS
