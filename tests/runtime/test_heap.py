import subprocess
import sys

# In a process of its own: here, what earlier tests freed would hold the entries without growing.
TURNOVER = """
import os
from edge_decide.device import heap

trimmer = heap.Trimmer()
entries = [b"x" * (40_000 + size) for size in range(1000)]
kept = entries[::20]
del entries
before = heap.resident_bytes(os.getpid())
trimmer.trim_if_grown()
print(before, heap.resident_bytes(os.getpid()), len(kept))
"""


def test_pages_that_are_free_between_live_entries_are_given_back():
    printed = subprocess.check_output([sys.executable, "-c", TURNOVER])
    before, after, kept = map(int, printed.split())
    assert after < before - 25e6
    assert kept == 50
