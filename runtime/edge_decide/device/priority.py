"""Keeping a process out of a serial line's way."""

import logging
import os

_log = logging.getLogger(__name__)
_LOWEST_PRIORITY = 19


def yield_the_cpu() -> None:
    """Linux keeps both settings for each thread, and new threads and processes inherit them.

    Priority alone is not enough, even SCHED_IDLE: while every core is busy, a thread that wakes
    can wait a whole tick of 4 ms.
    """
    if os.getpriority(os.PRIO_PROCESS, 0) == _LOWEST_PRIORITY:
        return  # its parent has left a core free already
    cores = sorted(os.sched_getaffinity(0))
    try:
        for thread in map(int, os.listdir("/proc/self/task")):  # noqa: PTH208
            os.setpriority(os.PRIO_PROCESS, thread, _LOWEST_PRIORITY)
            os.sched_setaffinity(thread, cores[1:] or cores)
    except OSError as error:
        _log.warning("cannot lower its priority, and may delay a line: %s", error.strerror)
