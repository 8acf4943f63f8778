import os

from edge_decide import heap


def test_pages_that_are_free_between_live_entries_are_given_back():
    trimmer = heap.Trimmer()
    entries = [b"x" * (40_000 + size) for size in range(1000)]
    kept = entries[::20]
    del entries
    before = heap.resident_bytes(os.getpid())
    trimmer.trim_if_grown()
    assert heap.resident_bytes(os.getpid()) < before - 25e6
    assert len(kept) == 50
