"""Joins the traces of one failure of one process. Nothing else joins anything."""

from tracetool.model import Error, Facts, Format, Incident, Process
from tracetool.readers.events import Ending, Trace
from tracetool.report import Kind, Source

REPORTED = Format("ending")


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
