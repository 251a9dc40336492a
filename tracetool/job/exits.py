"""The reports of how processes ended that belong to no printout, one for each process and cause."""

from tracetool.formats.events import Exit, Printout, Stop
from tracetool.formats.exits import STOPS
from tracetool.model import Error, Facts, Format, Process

WITNESS = Format("witness")
MAX_REPORTS = 10_000


def report_of(event: Exit | Stop) -> Printout:
    """A witness's line as a printout, which can be joined to the process's own."""
    error = Error(message=event.message, signal=event.signal)
    report = Printout(WITNESS, "signal", error, facts=Facts(is_exit_report=True))
    report.first_line, report.last_line = event.first_line, event.last_line
    report.process, report.stamp = event.process, event.stamp
    if isinstance(event, Stop):
        # A process that says it was told to stop has not failed.
        report.kind = "signal" if event.is_kill else "snapshot"
        report.facts.gives_reason = event.is_kill
        return report
    report.kind = "signal" if event.signal else "exception"
    report.test, report.facts.gives_reason = event.test, event.gives_reason
    report.facts.last_lines = event.last_lines
    if event.rank is not None:
        report.process = Process(rank=event.rank)
    return report


class Exits:
    def __init__(self) -> None:
        self.reports: dict[object, Printout] = {}

    def add(self, report: Printout) -> None:
        assert report.error
        signal, gives_reason = report.error.signal, report.facts.gives_reason
        # A launcher ends the other ranks when one has failed.
        is_teardown = signal in STOPS and report.kind == "signal" and not gives_reason
        process = None if gives_reason or signal in STOPS else report.process
        if not is_teardown and len(self.reports) < MAX_REPORTS:
            self.reports.setdefault((process, signal, gives_reason, report.test), report)

    def take(self) -> list[Printout]:
        reports, self.reports = list(self.reports.values()), {}
        return reports
