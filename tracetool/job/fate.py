"""What each failure did to its job: tables of the survived, the consequences and the undecided."""

from collections import Counter

from tracetool.diagnose.errors import message_of, signal_of
from tracetool.job.decisions import Decision, decide
from tracetool.job.excerpt.ranking import ROUTINE_COUNT
from tracetool.job.failures import Failure, Fate, Priority, Run
from tracetool.job.priorities import begins_in, is_of_a_thread
from tracetool.readers.events import Ending

# How much of a message another must quote. A shorter one may be in it by chance.
MIN_QUOTED, MAX_QUOTED = 20, 100
# A traceback that begins in one of these is of a thread or a child process.
WORKER_FILES = ("threading.py", "multiprocessing/process.py")


class Sequel:
    """What the rest of a run, and of its job, shows. The rows of `SURVIVED` ask this."""

    def __init__(self, run: Run, status: Ending | None, hang: Failure | None) -> None:
        # The status that `tracetool run` saw, and the hang that the job ended in.
        self.status, self.hang = status, hang
        self.verdicts = [ending for ending in run.endings if ending.covers_its_run]
        # For each rank, and under None for all, the line of the last failure that is no echo.
        self.last_cause: dict[int | None, int] = {}
        self.times_outlived: Counter[str] = Counter()
        for failure in run.failures:
            is_cause = failure.priority is Priority.CAUSE and failure.basis == "trace"
            if is_cause or failure.gives_reason:
                self.last_cause[failure.incident.process.rank] = failure.first_line
                self.last_cause[None] = failure.first_line
            if failure.work_after.has_gone_on:
                self.times_outlived[failure.incident.fingerprint] += failure.count

    def later_cause(self, failure: Failure) -> int | None:
        line = self.last_cause.get(failure.incident.process.rank, 0)
        return line if line > failure.last_line else None


def is_only_a_warning(failure: Failure, sequel: Sequel) -> int | None:
    return failure.first_line if failure.priority is Priority.WARNING else None


def its_step_or_test_passed(failure: Failure, sequel: Sequel) -> int | None:
    """BuildKit labels each step's lines, and its verdict names the one that failed."""
    origin = failure.incident.origin or ""
    failed = {verdict.origin for verdict in sequel.verdicts if verdict.origin}
    is_other_step = failed and origin.startswith("#") and origin not in failed
    has_passed = failure.run.state == "passed" or failure.has_test_passed or is_other_step
    return failure.first_line if has_passed else None


def the_job_passed(failure: Failure, sequel: Sequel) -> int | None:
    """By the status of the whole command, or by the next verdict on the job or the build."""
    later = (ending for ending in sequel.verdicts if ending.first_line >= failure.first_line)
    verdict = sequel.status or next(later, None)
    return verdict.first_line if verdict and verdict.is_success and not failure.is_dump else None


def the_job_hung_later(failure: Failure, sequel: Sequel) -> int | None:
    hang = sequel.hang
    return hang.first_line if hang and precedes_hang(failure, hang) else None


def a_background_job_ended(failure: Failure, sequel: Sequel) -> int | None:
    """The script worked on, or had ended well."""
    ending, work = failure.ending, failure.work_after
    is_terminated = ending and ending.reporter == "shell" and ending.is_stop
    is_left = work.has_gone_on or any(verdict.is_success for verdict in sequel.verdicts[-1:])
    return failure.first_line if is_terminated and is_left else None


def it_was_logged_and_left_behind(failure: Failure, sequel: Sequel) -> int | None:
    is_left_behind = failure.logged_as == "harmless" or failure.work_after.is_proven
    return failure.work_after.first_line if is_left_behind and not failure.is_final else None


def it_worked_on_until_another_failure(failure: Failure, sequel: Sequel) -> int | None:
    has_gone_on = failure.work_after.has_gone_on or failure.incident.facts.is_recoverable
    return sequel.later_cause(failure) if has_gone_on and failure.is_caught else None


def it_is_routine(failure: Failure, sequel: Sequel) -> int | None:
    is_routine = sequel.times_outlived[failure.incident.fingerprint] >= ROUTINE_COUNT
    is_outlived = failure.work_after.first_line or sequel.later_cause(failure)
    return is_outlived if is_routine and failure.is_caught else None


SURVIVED = (
    is_only_a_warning,
    its_step_or_test_passed,
    the_job_passed,
    the_job_hung_later,
    a_background_job_ended,
    it_was_logged_and_left_behind,
    it_worked_on_until_another_failure,
    it_is_routine,
)


def precedes_hang(failure: Failure, hang: Failure) -> bool:
    """Whether it is a worker's death, or an error that the job caught, before it hung."""
    error, dump = failure.incident, hang.incident
    # A test's own output is printed below its failure.
    is_before = error.test == dump.test and (error.order < dump.order or error.test)
    is_caught = dump.facts.timed_out and failure.is_caught and not error.origin
    is_worker = error.kind == "exception" and begins_in(failure, *WORKER_FILES)
    return bool(is_before and (is_caught or is_worker))


def its_collective_failed_on_another_rank(failure: Failure, cause: Failure) -> int | None:
    """Each rank reports it in the words of its own call."""
    rules = {"collective-timeout", "collective-mismatch"} & failure.rules & cause.rules
    return cause.first_line if rules else None


def it_only_relays_a_failure(failure: Failure, cause: Failure) -> int | None:
    """Of another log's failures, only one that speaks of other processes."""
    is_waiting = failure.priority in (Priority.TIMEOUT, Priority.VICTIM, Priority.BYSTANDER)
    is_echo = failure.run is cause.run and failure.priority > Priority.EXIT
    return cause.first_line if is_echo or is_waiting or "peer-failure" in failure.rules else None


def it_was_stopped_for_the_cause(failure: Failure, cause: Failure) -> int | None:
    """A launcher stops the other ranks, and a CI service the other jobs of a matrix."""
    by_scheduler = failure.ending and failure.ending.reporter == "scheduler"
    is_terminated = "interrupted" in failure.rules and signal_of(failure.incident) == "SIGTERM"
    return cause.first_line if is_terminated and not by_scheduler else None


def it_reports_the_exit(failure: Failure, cause: Failure) -> int | None:
    """A launcher's log may report the ranks whose errors stand in files of their own."""
    is_exit = failure.priority is Priority.EXIT and not failure.gives_reason
    is_of_a_rank = failure.ranks and failure.run is not cause.run
    return cause.first_line if is_exit and (is_of_a_rank or _is_below(failure, cause)) else None


def it_came_after_the_stop(failure: Failure, cause: Failure) -> int | None:
    is_stopped = cause.priority is Priority.STOP
    return cause.first_line if is_stopped and _is_below(failure, cause) else None


def it_quotes_the_cause(failure: Failure, cause: Failure) -> int | None:
    said = message_of(cause.incident).partition("\n")[0][:MAX_QUOTED]
    quotes = len(said) > MIN_QUOTED and said in message_of(failure.incident)
    is_same_process = failure.origins.keys() <= cause.origins.keys()
    return cause.first_line if quotes and is_same_process and _is_below(failure, cause) else None


CONSEQUENCE = (
    its_collective_failed_on_another_rank,
    it_only_relays_a_failure,
    it_was_stopped_for_the_cause,
    it_reports_the_exit,
    it_came_after_the_stop,
    it_quotes_the_cause,
)


def _is_below(failure: Failure, cause: Failure) -> bool:
    return failure.run is cause.run and failure.first_line >= cause.first_line


def _may_follow(failure: Failure, cause: Failure) -> bool:
    """Not if it is a mere dump, the same failure again, or another test's."""
    incident, first = failure.incident, cause.incident
    is_other = incident.fingerprint != first.fingerprint and incident.test in (None, first.test)
    is_waiting = failure.priority is Priority.BYSTANDER and failure is not cause
    return is_waiting or (is_other and failure.priority < Priority.SUSPICION)


def fate_of(failure: Failure, cause: Failure | None, is_confirmed: bool) -> Fate:
    """Of one that was not survived. Something else `is_confirmed` to have ended the job with it."""
    run = failure.run
    decision = cause and _may_follow(failure, cause) and decide(CONSEQUENCE, failure, cause)
    if run.state == "earlier":
        return Fate("earlier", run.start, cause if decision else None)
    if decision:
        return Fate("consequence", decision, cause)
    if run.state == "later":
        return Fate("unknown", Decision("after-the-failed-step", run.start.line))
    if failure.priority >= Priority.SUSPICION:
        return Fate("unknown", Decision("it-is-only-a-dump", failure.first_line))
    if not is_confirmed and failure.may_be_handled:
        return Fate("unknown", Decision("work-follows-it", failure.work_after.first_line or 0))
    if not is_confirmed and is_of_a_thread(failure):
        return Fate("unknown", Decision("it-ended-only-a-thread", failure.first_line))
    return Fate("fatal", failure.shown_by or Decision("nothing-outlived-it", failure.first_line))
