"""The commands that the page runs, each in a process of its own."""

import json
import subprocess
import sys
import threading
from collections import deque
from typing import IO, Any


class Job:
    """It prints its results as lines of JSON, and its progress on stderr."""

    def __init__(self, *words: str) -> None:
        command = [sys.executable, "-P"][: 1 + (sys.version_info >= (3, 11))]
        self._process = subprocess.Popen(
            [*command, "-m", "edge_decide", *words, "--json"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        self.results: deque[dict[str, Any]] = deque(maxlen=200)
        self.notes: deque[str] = deque(maxlen=200)
        self._readers = [
            threading.Thread(target=self._read_results, args=(self._process.stdout,), daemon=True),
            threading.Thread(target=self._read_notes, args=(self._process.stderr,), daemon=True),
        ]
        for reader in self._readers:
            reader.start()

    @property
    def is_running(self) -> bool:
        return any(reader.is_alive() for reader in self._readers)

    def outcome(self) -> dict[str, Any]:
        """Its last result, once it has ended."""
        for reader in self._readers:
            reader.join()
        status = self._process.wait()
        cause = f"it ended with status {status}. {' '.join([*self.notes][-1:])}"
        return self.results[-1] if self.results else {"error": {"code": "failed", "message": cause}}

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()

    def _read_results(self, lines: IO[str]) -> None:
        with lines:
            for line in lines:
                self.results.append(json.loads(line))

    def _read_notes(self, lines: IO[str]) -> None:
        with lines:
            for line in lines:
                self.notes.append(line.rstrip())
