"""Joins the traces of one failure of one process. Nothing else joins anything."""

from collections.abc import Iterable, Iterator

from tracetool.incidents.joining import Joiner
from tracetool.incidents.tests import TestEvent, Tests
from tracetool.lines.line import Line
from tracetool.model import Error, Facts, Format, Incident, Process
from tracetool.readers.events import Ending, Event, FailedAssertion, Start, TimeLimit, Trace
from tracetool.report import Kind, Source

REPORTED = Format("ending")


class Incidents:
    """Of one log."""

    def __init__(self) -> None:
        self.joiner, self.tests, self.has_service = Joiner(), Tests(), False

    def join(self, events: Iterable[Event | Line]) -> Iterator[Event | Line]:
        """The events, with one whole trace for each failure. That comes once it is complete."""
        for event in events:
            if isinstance(event, Line):
                self.joiner.count(event)
                yield event
                continue
            is_taken = self._take(event)
            begins_anew = isinstance(event, Start) and event.reporter != "runner" and not is_taken
            yield from self._complete_traces(closes_all=begins_anew)
            if not is_taken:
                yield event
        yield from self._complete_traces(closes_all=True)

    def _take(self, event: Event) -> bool:
        """Add it to the traces, and return False if it is no part of any."""
        if isinstance(event, Trace):
            if event.error or event.stacks:
                event.test = self.tests.claim(event)
                self.joiner.add(event)
        elif isinstance(event, FailedAssertion):
            self.joiner.done += self.joiner.kernels.add(event)
        elif isinstance(event, TestEvent):
            self.tests.add(event)
        elif isinstance(event, TimeLimit):
            self.joiner.note_time_limit()
        elif isinstance(event, Start):
            # A build's steps are not told apart within a service's.
            self.has_service |= event.reporter == "service"
            return self.has_service and event.reporter == "builder"
        else:
            return isinstance(event, Ending) and event.is_prompt and self._take_death(event)
        return True

    def _take_death(self, ending: Ending) -> bool:
        """A shell reports a death at once, so it is that of the trace or the test above."""
        report = trace_of(ending)
        if ending.is_sure:
            ending.test = report.test = self.tests.claim(report)
            self.tests.death = ending if ending.reporter == "runner" else self.tests.death
        return self.joiner.join_exit(report, ending.is_sure) or not ending.is_sure

    def _complete_traces(self, closes_all: bool) -> Iterator[Trace]:
        if closes_all:
            self.joiner.finish()
            self.joiner.done += self.tests.take_untold()
        done, self.joiner.done = self.joiner.done, []
        for trace in done:
            trace.test = trace.test or self.tests.by_origin.get(trace.process.origin)
            yield trace


def trace_of(ending: Ending) -> Trace:
    """What an ending says of the process, as if the process had printed it."""
    # A process that says it was told to stop has not failed.
    is_told = ending.is_stop and not ending.gives_reason
    kind: Kind = "snapshot" if is_told else "signal" if ending.signal else "exception"
    # Slurm's word on a job only travels through the first task of a node.
    is_own = ending.rank is None and ending.reporter != "scheduler"
    return Trace(
        REPORTED,
        kind,
        Error(message=ending.message, signal=ending.signal),
        facts=Facts(is_exit_report=True, subject=ending.subject),
        test=ending.test,
        process=ending.process if is_own else Process(rank=ending.rank),
        first_line=ending.first_line,
        last_line=ending.last_line,
        stamp=ending.stamp,
        line=ending.line,
    )


def incident_of(trace: Trace, path: str) -> Incident:
    trace.facts.aborts = trace.aborts
    return Incident(
        trace.kind or "snapshot",
        Source(path, trace.first_line, trace.last_line),
        trace.process.origin,
        trace.error,
        trace.stacks,
        trace.facts,
        chain=trace.chain,
        framework=trace.format.framework,
        test=trace.test,
        process=trace.process,
    )
