"""Joins the traces of one failure of one process. Nothing else joins anything."""

from collections.abc import Iterable, Iterator

from tracetool.incidents.joining import Joiner
from tracetool.incidents.tests import Tests
from tracetool.lines.line import Line
from tracetool.model import Error, Facts, Format, Incident, Process
from tracetool.readers.embedded import collectives_in
from tracetool.readers.events import (
    CollectiveReached,
    Ending,
    Event,
    FailedAssertion,
    Start,
    TestResult,
    TestsFailed,
    TestStart,
    TimeLimit,
    Trace,
)
from tracetool.report import Kind, Source

REPORTED = Format("ending")


class Incidents:
    """Of one log."""

    def __init__(self) -> None:
        self.joiner, self.tests = Joiner(), Tests()

    def join(self, events: Iterable[Event | Line]) -> Iterator[Event | Line]:
        """The events, with one whole trace for each failure. That comes once it is complete."""
        for event in events:
            if isinstance(event, Line):
                self.joiner.count(event)
                yield event
                continue
            yield from self._add(event)
            if self.joiner.done:
                yield from self._with_tests(self.joiner.take_done())
        yield from self._close()

    def open_traces(self) -> list[Trace]:
        """Those that `join` has yet to give."""
        return [failure.whole for failure in self.joiner.open.values()]

    def _add(self, event: Event) -> Iterator[Event]:
        if isinstance(event, Trace):
            yield from self._add_trace(event)
        elif isinstance(event, FailedAssertion):
            self.joiner.add_assertion(event)
        elif isinstance(event, TestStart | TestResult | TestsFailed):
            self.tests.add(event)
        elif isinstance(event, TimeLimit):
            self.joiner.note_time_limit()
        elif isinstance(event, Ending) and event.is_prompt:
            yield from self._add_death(event)
        else:
            if isinstance(event, Start) and event.reporter != "runner":
                yield from self._close()
            yield event

    def _add_trace(self, trace: Trace) -> Iterator[Event]:
        if trace.error or trace.stacks:
            trace.test = self.tests.claim(trace)
            for collective in collectives_in(trace.error and trace.error.message or ""):
                yield CollectiveReached(collective, first_line=trace.first_line)
            self.joiner.add(trace)

    def _add_death(self, ending: Ending) -> Iterator[Event]:
        """A shell reports a death at once, so it is that of the trace or the test above."""
        report = trace_of(ending)
        if ending.is_sure:
            ending.test = report.test = self.tests.claim(report)
            self.tests.note_death(ending)
        if not self.joiner.join_exit(report, ending.is_sure) and ending.is_sure:
            yield ending

    def _close(self) -> Iterator[Trace]:
        self.joiner.finish()
        yield from self._with_tests([*self.joiner.take_done(), *self.tests.take_untold()])

    def _with_tests(self, traces: list[Trace]) -> list[Trace]:
        for trace in traces:
            trace.test = trace.test or self.tests.of(trace.process)
        return traces


def trace_of(ending: Ending) -> Trace:
    """What an ending says of the process, as if the process had printed it."""
    kind: Kind = "signal" if ending.signal else "exception"
    # A process that says it was told to stop has not failed.
    if ending.is_stop and not ending.gives_reason:
        kind = "snapshot"
    return Trace(
        REPORTED,
        kind,
        Error(message=ending.message, signal=ending.signal),
        facts=Facts(is_exit_report=True, subject=ending.subject),
        test=ending.test,
        process=_process_of(ending),
        first_line=ending.first_line,
        last_line=ending.last_line,
        stamp=ending.stamp,
        line=ending.line,
    )


def _process_of(ending: Ending) -> Process:
    if ending.rank is not None:
        return Process(rank=ending.rank)
    # Slurm's word on a job only travels through the first task of a node.
    return Process() if ending.reporter == "scheduler" else ending.process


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
