"""Finds the dump that was taken of the same process before, in this log or another."""

from tracetool.analysis.errors import signal_of
from tracetool.model import Incident, Stack

MAX_PROCESSES = 64
# A shorter id is a debugger's own number for a thread, which every process has.
MIN_ID_LENGTH = 5
# With these, a debugger's user stops a process to look at it, and may let it go on.
PAUSES = ("SIGINT", "SIGSTOP")


class Samples:
    def __init__(self) -> None:
        self.last: dict[object, list[Stack]] = {}

    def add(self, incident: Incident) -> None:
        """Give a dump its process's earlier one."""
        threads = [it for it in incident.stacks if it.purpose in ("thread", "failed")]
        ids = {
            it.lwp or it.thread for it in threads if it.lwp or len(it.thread or "") >= MIN_ID_LENGTH
        }
        is_dump = incident.kind in ("snapshot", "hang") or signal_of(incident) in PAUSES
        if not ids or not is_dump:
            return
        key = incident.origin, incident.facts.pid or frozenset(ids)
        incident.facts.earlier_sample = self.last.pop(key, [])
        self.last[key] = threads
        if len(self.last) > MAX_PROCESSES:
            del self.last[next(iter(self.last))]
