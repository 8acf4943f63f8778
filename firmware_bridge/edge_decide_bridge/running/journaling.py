"""Keeping the journal. A decision only queues a line, and another thread waits for the disk."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import get_args

from msgspec import structs

from edge_decide import journal
from edge_decide.decision import Decision
from edge_decide.errors import EdgeDecideError, LinkError, RequestError
from edge_decide.journal import Series
from edge_decide.menu import complete
from edge_decide.request import Question, Request
from edge_decide_bridge.config import JournalConfig
from edge_decide_bridge.dispatcher import Dispatcher, Record
from edge_decide_bridge.running.journal_files import JournalFiles
from edge_decide_bridge.running.status import JournalStatus

QUEUED_BYTES = 4 * 1024 * 1024
"""For each series."""

Append = Callable[[Series, bytes], None]
"""It takes the line, or raises."""

_log = logging.getLogger(__name__)

_BATCH_BYTES = 256 * 1024


def attach(dispatcher: Dispatcher, append: Append, config: JournalConfig) -> None:
    def keep(record: Record) -> None:
        # Written out whole, so that it can be trained on when that model is gone.
        menu = complete(record.request.question, record.trained)
        question = Question(menu.type, menu.instructions or None, menu.options or None)
        request = structs.replace(record.request, question=question)
        line = journal.line_of(record.link, request, record.decision, record.source, record.answer)
        append("answers", line)

    def witness(link: str, request: Request, decision: Decision) -> None:
        with suppress(EdgeDecideError):  # it is counted, and the decision stands
            append("decisions", journal.line_of(link, request, decision))

    dispatcher.journal = keep
    dispatcher.witness = witness if config.decisions else None


class JournalWriter:
    def __init__(self, config: JournalConfig) -> None:
        self._config = config
        self._status = JournalStatus(config.path, round(config.max_mb * 1e6))
        self._longest_line = min(journal.LINE_BYTES, self._status.max_bytes // 4)
        self._queues: dict[Series, deque[bytes]] = {each: deque() for each in get_args(Series)}
        self._queued_bytes = dict.fromkeys(self._queues, 0)
        self._waiting_since: float | None = None
        self._files: JournalFiles | None = None
        self._lock = threading.Lock()
        self._has_lines, self._hurry, self._closing = (threading.Event() for _ in range(3))
        try:
            self._files = JournalFiles(config.folder, self._status.max_bytes)
        except BlockingIOError:
            advice = "Give each service a folder of its own"
            raise LinkError(
                "bad_setting", f"the journal {config.path} is in use. {advice}"
            ) from None
        except OSError as error:
            self._fail(error)
        self._thread = threading.Thread(target=self._work, name="journal", daemon=True)
        self._thread.start()

    def append(self, series: Series, line: bytes) -> None:
        with self._lock:
            queued = self._queued_bytes[series] + len(line)
            if refusal := self._refusal(len(line), queued):
                self._status.dropped += 1
                raise refusal
            self._queues[series].append(line)
            self._queued_bytes[series] = queued
            self._waiting_since = self._waiting_since or time.monotonic()
            if not self._has_lines.is_set():
                self._has_lines.set()
            if queued > _BATCH_BYTES:
                self._hurry.set()

    def append_decisions(self, lines: Iterable[bytes], dropped: int) -> None:
        """From the HTTP process, with the number that it has had to drop."""
        for line in lines:
            with suppress(RequestError):
                self.append("decisions", line)
        with self._lock:
            self._status.dropped += dropped

    def status(self) -> JournalStatus:
        files, waiting = self._files, sum(map(len, self._queues.values()))
        return structs.replace(self._status, bytes=files.bytes if files else 0, waiting=waiting)

    def close(self, timeout_s: float = 10) -> None:
        with self._lock:
            for event in (self._closing, self._hurry, self._has_lines):
                event.set()
        self._thread.join(timeout_s)
        if lost := self.status().waiting:
            _log.error("the journal stopped with %d entries unwritten", lost)

    def _refusal(self, size: int, queued: int) -> RequestError | None:
        if size > self._longest_line:
            cause = f"its entry has {size} bytes, and the journal takes {self._longest_line}"
            return RequestError("too_long", f"nothing was recorded: {cause}. Shorten it")
        if self._status.failure or self._closing.is_set() or queued > QUEUED_BYTES:
            cause = self._status.failure or "the disk is not keeping up"
            advice = "Keep the answer on the host, and send it later"
            return RequestError("journal_failed", f"nothing was recorded: {cause}. {advice}")
        return None

    def _work(self) -> None:
        is_last = False
        while not is_last:
            self._has_lines.wait()
            # A line may have waited through the last flush already. The other half is for the disk.
            began = self._waiting_since or time.monotonic()
            self._hurry.wait(began + self._config.flush_s / 2 - time.monotonic())
            with self._lock:
                self._waiting_since = None
                self._has_lines.clear()
                self._hurry.clear()
                is_last = self._closing.is_set()
            try:
                self._flush()
            except OSError as error:
                self._fail(error)
            else:
                self._status.late_flushes += time.monotonic() - began > self._config.flush_s
                if self._status.failure:
                    _log.info("the journal is written again")
                    self._status.failure = None
        if self._files:
            self._files.close()

    def _flush(self) -> None:
        self._files = self._files or JournalFiles(self._config.folder, self._status.max_bytes)
        for series, queue in self._queues.items():
            with self._lock:
                taken = queue.copy()
            count = len(taken)
            try:
                self._files.write(series, taken)
            finally:  # lines that were acknowledged stay queued until they are on the disk
                written = count - len(taken)
                with self._lock:
                    self._queued_bytes[series] -= sum(
                        [len(queue.popleft()) for _ in range(written)]
                    )
                    self._status.written += written

    def _fail(self, error: OSError) -> None:
        failure = f"cannot write to {self._config.path}: {error.strerror}"
        if failure != self._status.failure:
            _log.error("the journal has stopped, and decisions go on: %s", failure)
        self._status.failure = failure
        self._status.write_errors += 1
        if isinstance(error, FileNotFoundError) and self._files:  # its folder was removed
            self._files.close()
            self._files = None
        self._has_lines.set()  # to try again
