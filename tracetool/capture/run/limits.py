"""Counts the time that a command has run and has been silent."""

import time
from collections.abc import Callable, Sequence

from tracetool.capture.dump import procfs
from tracetool.capture.run.memory import addresses_in, read_pointer
from tracetool.capture.run.relay import Relay

# A longer gap between two ticks means that the job was suspended, which is not the command's doing.
MAX_STEP = 1.0
# How often within the idle limit the buffers of a silent command are looked into.
LOOKS_PER_LIMIT = 10
# glibc's `stdout`, and where a FILE keeps the start and the end of what it has not yet written.
STDOUT, UNWRITTEN = "_IO_2_1_stdout_", (32, 40)


class Limits:
    """Each limit strikes once, and the idle limit again after more output."""

    def __init__(
        self,
        timeout: float | None,
        idle: float | None,
        relays: Sequence[Relay],
        tree: Callable[[], list[procfs.LiveProcess]],
    ) -> None:
        self._timeout, self._idle, self._relays, self._tree = timeout, idle, relays, tree
        self._elapsed = self._silent = self._next_look = 0.0
        self._has_idled = False
        self._unwritten: set[tuple[int, int]] = set()
        self.resume()

    def resume(self) -> None:
        """Leave out the time since the last tick, which went to a dump."""
        self._last = time.monotonic()

    def tick(self) -> str | None:
        """Return the limit that has struck, in words."""
        step = min(time.monotonic() - self._last, MAX_STEP)
        self.resume()
        self._elapsed += step
        self._silent += step
        if any([relay.was_active() for relay in self._relays]) or self._has_buffered_more():
            self._silent, self._has_idled = 0.0, False
        if self._timeout and self._elapsed >= self._timeout:
            words, self._timeout = f"timed out after {self._timeout:g} s", None
            return words
        if self._idle and self._silent >= self._idle and not self._has_idled:
            self._has_idled = True
            return f"no output for {self._idle:g} s"
        return None

    def _has_buffered_more(self) -> bool:
        """C's stdio holds back what goes to a pipe, and that is output all the same."""
        if not self._idle or self._silent < (interval := self._idle / LOOKS_PER_LIMIT):
            return False
        is_last_look = self._silent >= self._idle and not self._has_idled
        if self._elapsed < self._next_look and not is_last_look:
            return False
        self._next_look = self._elapsed + interval
        links = {relay.link for relay in self._relays}
        pids = [process.pid for process in self._tree()]
        writers = [pid for pid in pids if procfs.link(f"{pid}/fd/1") in links]
        before = self._unwritten
        self._unwritten = {(pid, size) for pid in writers if (size := _unflushed_bytes(pid))}
        return not self._unwritten <= before


def _unflushed_bytes(pid: int) -> int:
    """How many bytes wait in the C library's `stdout` buffer of the process, or 0 if unknown."""
    if not (stdout := addresses_in(pid, [STDOUT]).get(STDOUT)):
        return 0
    start, end = (read_pointer(pid, stdout + offset) for offset in UNWRITTEN)
    return end - start
