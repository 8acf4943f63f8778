"""Keeping the journal.

A decision only queues a line. An answer is in its file before it is acknowledged, so that it has
its room on the disk. Another thread writes the decisions, and waits for the disk to sync both.
"""

import logging
import os
import threading
import time
from collections import deque
from contextlib import suppress
from typing import get_args

from msgspec import structs

from edge_decide import journal
from edge_decide.errors import LinkError, RequestError
from edge_decide.files import sync_folder
from edge_decide.journal import Series
from edge_decide_bridge.dispatch.journaling import QUEUED_BYTES
from edge_decide_bridge.monitoring.status import JournalStatus
from edge_decide_bridge.service.config import JournalConfig
from edge_decide_bridge.service.journal_files import FullError, JournalFiles

_log = logging.getLogger(__name__)

_BATCH_BYTES = 256 * 1024
_PATIENCE_S = 5


class JournalWriter:
    def __init__(self, config: JournalConfig) -> None:
        self._config, self.keeps_decisions = config, config.decisions
        self._status = JournalStatus(config.path, round(config.max_mb * 1e6))
        self._longest_line = min(journal.LINE_BYTES, self._status.max_bytes // 4)
        self._decisions: deque[bytes] = deque()
        self._pending_bytes: dict[Series, int] = dict.fromkeys(get_args(Series), 0)
        self._waiting_since: float | None = None
        self._files: JournalFiles | None = None
        # A decision takes only the first, which is never held while the disk is at work.
        self._lock, self._files_lock = threading.Lock(), threading.Lock()
        self._has_lines, self._hurry, self._closing = (threading.Event() for _ in range(3))
        try:
            self._opened()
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
        try:
            if series == "answers":
                self._write_answer(line)
                return
            with self._lock:
                self._check(series, line)
                self._decisions.append(line)
                self._announce(series, line)
        except RequestError:
            self._count(dropped=1)
            raise

    def status(self) -> JournalStatus:
        files, waiting = self._files, len(self._decisions)
        return structs.replace(self._status, bytes=files.bytes if files else 0, waiting=waiting)

    def close(self, timeout_s: float = 10) -> None:
        with self._lock:
            for event in (self._closing, self._hurry, self._has_lines):
                event.set()
        self._thread.join(timeout_s)
        if lost := self.status().waiting:
            _log.error("the journal stopped with %d decisions unwritten", lost)

    def _write_answer(self, line: bytes) -> None:
        if not self._files_lock.acquire(timeout=_PATIENCE_S):
            raise _not_recorded(None)
        try:
            self._check("answers", line)
            self._opened().write("answers", deque([line]))
        except OSError as error:
            self._fail(error)
            raise _not_recorded(self._status.failure) from None
        finally:
            self._files_lock.release()
        with self._lock:
            self._status.written += 1
            self._announce("answers", line)

    def _check(self, series: Series, line: bytes) -> None:
        if len(line) > self._longest_line:
            cause = f"its entry has {len(line)} bytes, and the journal takes {self._longest_line}"
            raise RequestError("too_long", f"nothing was recorded: {cause}. Shorten it")
        is_behind = self._pending_bytes[series] + len(line) > QUEUED_BYTES
        if self._status.failure or self._closing.is_set() or is_behind:
            raise _not_recorded(self._status.failure)

    def _announce(self, series: Series, line: bytes) -> None:
        self._pending_bytes[series] += len(line)
        self._waiting_since = self._waiting_since or time.monotonic()
        if not self._has_lines.is_set():
            self._has_lines.set()
        if self._pending_bytes[series] > _BATCH_BYTES:
            self._hurry.set()

    def _count(self, *, dropped: int = 0, rotated: int = 0) -> None:
        with self._lock:
            self._status.dropped += dropped + rotated
            self._status.rotated += rotated

    def _opened(self) -> JournalFiles:
        if self._files and not self._files.has_its_folder():
            self._files.close()
            self._files = None
        self._files = self._files or JournalFiles(
            self._config.folder, self._status.max_bytes, lambda gone: self._count(rotated=gone)
        )
        return self._files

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
                is_last, answer_bytes = self._closing.is_set(), self._pending_bytes["answers"]
            had_failed = bool(self._status.failure)
            is_written = self._write_decisions(check_room=had_failed)
            if self._sync():  # on a full disk too, for the answers that it took before
                with self._lock:
                    self._pending_bytes["answers"] -= answer_bytes
                self._status.late_flushes += time.monotonic() - began > self._config.flush_s
                if had_failed and is_written:
                    _log.info("the journal is written again")
                    self._status.failure = None
        with self._files_lock:
            if self._files:
                self._files.close()

    def _write_decisions(self, *, check_room: bool) -> bool:
        with self._lock:
            taken = self._decisions.copy()
        count = len(taken)
        with self._files_lock:
            try:
                with suppress(FullError):  # they must not stop the answers that still fit
                    self._opened().write("decisions", taken)
                self._settle(written=count - len(taken), dropped=len(taken))
                count = len(taken)
                if check_room:
                    self._opened().check_room()
            except OSError as error:
                self._settle(written=count - len(taken), dropped=0)
                self._fail(error)
                return False
        return True

    def _settle(self, *, written: int, dropped: int) -> None:
        """Take so many decisions off the queue."""
        with self._lock:
            sizes = [len(self._decisions.popleft()) for _ in range(written + dropped)]
            self._pending_bytes["decisions"] -= sum(sizes)
            self._status.written += written
            self._status.dropped += dropped
        if dropped:
            _log.warning("the journal has no room under its cap for %d decisions", dropped)

    def _sync(self) -> bool:
        with self._files_lock:
            if not (files := self._files):
                return False
            unsynced, files.unsynced = files.unsynced, {}
            has_new_names, files.has_new_names = files.has_new_names, False
        try:
            for file in unsynced.values():
                os.fdatasync(file)
            if has_new_names:
                sync_folder(self._config.folder)
        except OSError as error:  # a second sync would only pretend to succeed
            self._fail(error)
            return False
        finally:
            for file in unsynced.values():
                os.close(file)
        return True

    def _fail(self, error: OSError) -> None:
        failure = f"cannot write to {self._config.path}: {error.strerror}"
        if failure != self._status.failure:
            _log.error("the journal has stopped, and decisions go on: %s", failure)
        self._status.failure = failure
        self._status.write_errors += 1
        self._has_lines.set()  # to try again


def _not_recorded(failure: str | None) -> RequestError:
    cause = failure or "the disk is not keeping up"
    advice = "Keep the answer on the host, and send it later"
    return RequestError("journal_failed", f"nothing was recorded: {cause}. {advice}")
