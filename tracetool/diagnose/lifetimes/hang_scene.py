"""What the table of mistakes asks of a thread that is held up in a phase."""

from functools import cached_property

from tracetool.diagnose.dumps.graph import Dump
from tracetool.diagnose.dumps.threads import Thread
from tracetool.diagnose.dumps.wording import waits, wanted
from tracetool.diagnose.frames.phases import when
from tracetool.diagnose.lifetimes.handlers import named_object
from tracetool.diagnose.lifetimes.table import Scene, Sighting
from tracetool.diagnose.words import capitalized, listed
from tracetool.model import Finding
from tracetool.report import Confidence

# These rules judge how surely a thread in a phase is stuck.
JUDGING = ("exit-destructor", "loader-lock", "signal-handler-lock", "fork-lock", "self-lock")
MAX_AWAITED = 2


class Hang(Scene):
    dump: Dump
    # The thread that runs the handler.
    thread: Thread
    # What the other rules have found.
    findings: list[Finding]

    @cached_property
    def awaited(self) -> list[Thread]:
        """The threads that it waits for, directly and through those, or else the likeliest."""
        dump, thread = self.dump, self.thread
        others = [other for other in dump.threads if other is not thread]
        cycle = dump.cycle_of(thread)
        if cycle and (cycle.threads[1:] or cycle.confidence != "possible"):
            return [member for member in cycle.threads if member is not thread]
        if found := self.found_by("loader-lock"):
            return [other for other in others if other.position in found.stacks]
        if thread.state == "destroy":
            waiters = [other for other in others if other.state in ("condition", "idle")]
            return sorted(waiters, key=lambda waiter: not self._uses_object(waiter))[:1]
        if blockers := dump.blockers(thread):
            return blockers[:MAX_AWAITED]
        workers = [other for other in others if not other.has("main")]
        return (
            workers[:1]
            if thread.is_blocked and len({worker.where for worker in workers}) == 1
            else []
        )

    def _uses_object(self, other: Thread) -> bool:
        objects = map(named_object, other.stack.frames[: (other.site or 0) + 1])
        return self.handler.object is not None and self.handler.object in objects

    def found_by(self, *rules: str) -> Finding | None:
        """The finding of one of these rules that is about its thread."""
        own = (finding for finding in self.findings if finding.stacks[:1] == [self.thread.position])
        return next((finding for finding in own if finding.rule in rules), None)

    @property
    def is_python_joining(self) -> bool:
        return self.thread.has("python-join")

    @property
    def is_waiting(self) -> bool:
        """For a thread that is not seen to be at work. A wait for the GIL has its own rule."""
        is_for_gil = self.thread.state == "gil" or self.found_by("gil-deadlock")
        return self.thread.is_blocked and not (is_for_gil or self.is_at_work)

    @property
    def is_at_work(self) -> bool:
        """Whether it, or a thread that it waits for, is seen to compute or to have moved."""
        threads = (self.thread, *self.awaited)
        is_computing = any(
            thread.state == "running" and not thread.may_be_waiting for thread in threads
        )
        return is_computing or self.mover is not None

    @property
    def mover(self) -> Thread | None:
        """It or a thread that it waits for, if that has made progress while it was watched."""
        return next((thread for thread in (self.thread, *self.awaited) if thread.has_moved), None)

    @property
    def is_native_wait(self) -> bool:
        """Whether native code waits in an exit handler, or as Python drops its objects."""
        is_called_by_python = self.handler.entry is not None and not self.thread.is_python
        return self.is_waiting and (self.handler.is_native or is_called_by_python)

    @cached_property
    def confidence(self) -> Confidence:
        """How sure it is that the wait will not end."""
        if self.handler.stage.is_guessed:
            return "possible"
        if found := self.found_by(*JUDGING):
            return found.confidence
        if self.thread.state == "destroy":
            return "likely"
        is_open = not self.thread.is_blocked or any(thread.may_go_on for thread in self.awaited)
        return "possible" if is_open else self.dump.how_surely_stuck(self.thread) or "possible"

    @property
    def context(self) -> str:
        """`at exit, thread 1 is destroying the static g_pool`"""
        return f"{when(self.handler.stage)}, {self.thread.name} is {self.handler.doing}"

    @property
    def wait(self) -> str:
        """`joining a thread in Pool::stop`"""
        thread = self.thread
        doing = f"waiting for {wanted(thread)}" if thread.state == "mutex" else thread.doing
        is_inside = thread.site is not None and thread.site < self.handler.marker
        return f"{doing} in {thread.where}" if is_inside or thread.is_python else doing

    @property
    def behind(self) -> str:
        """A sentence on the threads that it waits for."""
        waiting = listed(map(waits, self.awaited), MAX_AWAITED)
        return f" {capitalized(waiting)}." if waiting else ""

    @property
    def worker(self) -> str:
        return self.awaited[0].where if self.awaited and self.awaited[0].frame else "that thread"

    def seen(self, summary: str, confidence: Confidence | None = None, **words: str) -> Sighting:
        return Sighting(confidence or self.confidence, summary, {"worker": self.worker, **words})
