"""Which reports of an end say something new. One death is reported once, by who knows the most."""

from collections import defaultdict

from tracetool.diagnose.errors import signal_of
from tracetool.job.failures import Failure, Priority, Run, failures_of
from tracetool.readers.events import Ending

# Slurm tears a step down within this many lines of the exit that called for it.
TEARDOWN_LINES = 100


def distinct_endings(endings: list[Ending]) -> list[Ending]:
    """The first of a run's bad endings for each process and signal, without the teardown."""
    distinct: dict[object, Ending] = {}
    failed_at, is_torn_down = -TEARDOWN_LINES, False
    for ending in endings:
        is_step_cancelled = ending.reporter == "scheduler" and ending.scope == "step"
        if is_step_cancelled and ending.first_line - failed_at <= TEARDOWN_LINES:
            is_torn_down = True
        elif is_torn_down and not ending.gives_reason:
            continue
        elif not ending.is_stop:
            failed_at = ending.last_line
            process = None if ending.gives_reason else (ending.rank, ending.process)
            distinct.setdefault((process, ending.signal, ending.test, ending.is_sure), ending)
        elif ending.rank is None:  # A launcher stops the other ranks when one has failed.
            distinct.setdefault((ending.signal, ending.gives_reason), ending)
    return list(distinct.values())


def drop_repeated_reports(runs: list[Run]) -> None:
    """Of one command's runs, drop the exits and lines that were survived or are better reported."""
    live = [failure for failure in failures_of(runs) if not failure.fate]
    by_detail = defaultdict(list)
    for failure in live:
        by_detail[_detail(failure, runs)].append(failure)
    needless: set[Failure] = set()
    shown: set[object] = set()
    for _, equals in sorted(by_detail.items(), reverse=True):
        needless.update(failure for failure in equals if shown.intersection(_reported_by(failure)))
        shown.update(*map(_shown_by, equals))
    kept = [failure for failure in live if failure not in needless]
    _pass_on([failure for failure in live if failure in needless], kept)
    needless.update(each for each in failures_of(runs) if each.fate and each.basis != "trace")
    for run in runs:
        run.failures = [failure for failure in run.failures if failure not in needless]


def _reported_by(failure: Failure) -> list[object]:
    """The topics on which a better report makes it needless. A trace has none."""
    incident, signal = failure.incident, signal_of(failure.incident)
    if failure.priority is Priority.STOP:
        return ["stop"] if incident.kind == "snapshot" and not incident.stacks else []
    if failure.basis == "ending":
        return [(incident.test, signal)] if signal else ["exit", *failure.origins]
    return ["error"] if failure.basis == "line" else []


def _shown_by(failure: Failure) -> list[object]:
    """The topics on which it says something."""
    incident, priority = failure.incident, failure.priority
    signal = signal_of(incident) or (incident.facts.aborts and "SIGABRT")
    topics: list[object] = [(incident.test, signal), (None, signal), *failure.origins]
    topics += ["stop"] if priority is Priority.STOP else []
    is_above_exit = any(end.first_line > failure.first_line for end in failure.run.endings[-1:])
    if priority <= Priority.STOP and (is_above_exit or not failure.may_be_handled):
        topics.append("exit")
    is_error = failure.basis != "ending" and (priority <= Priority.VICTIM or failure.is_dump)
    return [*topics, "error"] if is_error and not failure.is_outlasted else topics


def _detail(failure: Failure, runs: list[Run]) -> tuple[int, ...]:
    """A trace says more than a line, that than an exit, and a signal or a rank more than none."""
    incident = failure.incident
    return (
        bool(incident.stacks),
        failure.basis == "trace",
        failure.basis == "line",
        bool(signal_of(incident)),
        bool(failure.ranks),
        failure.gives_reason,
        bool(failure.run.last_lines),
        -runs.index(failure.run),
        # Each rank's exit counts, but one stop is enough.
        -failure.first_line if failure.priority is Priority.STOP else 0,
    )


def _pass_on(dropped: list[Failure], kept: list[Failure]) -> None:
    """Give those that stay what only the dropped knew: why it was killed, and which rank it was."""
    for report in (report for report in dropped if report.gives_reason):
        for failure in (failure for failure in kept if signal_of(failure.incident) == "SIGKILL"):
            failure.incident.findings = report.incident.findings
            failure.excerpt += filter(None, [report.error_line])
    silent = {origin for report in dropped if report.ranks for origin in report.origins}
    silent -= {origin for failure in kept for origin in failure.origins}
    unlabelled = [each for each in kept if each.priority is Priority.CAUSE and not each.origins]
    if len(silent) == 1 and len(unlabelled) == 1:
        unlabelled[0].incident.origin = origin = silent.pop()
        unlabelled[0].origins[origin] = None
