"""Whether a trace is part of the failure above it.

A `gap` is the number of plain lines that its process printed between the two.
"""

from tracetool.incidents.merging import Merged, first_line_of_message
from tracetool.readers.events import Link, Trace

# The largest gap between two traces of one failure, between an abort's last words and the
# shell's bare `Aborted`, between a message and a trace inside it, and below an announcement.
NEAR, NEAR_ABORT, NEAR_NESTED, NEAR_ANNOUNCED = 60, 30, 10, 4
TERMINATE = ("std::terminate", "std::__terminate", "__cxxabiv1::__terminate")


def goes_on(trace: Trace, failure: Merged, gap: int) -> bool:
    """Whether its layout shows it to be the next part of the trace above."""
    link = trace.link
    if link is Link.TRACE:
        return gap <= (NEAR_ANNOUNCED if trace.is_generic else 0) and failure.awaits_trace
    if link is Link.TRACEBACK:
        return failure.last.leads_on and gap <= NEAR_ANNOUNCED
    if link is Link.NESTED:
        return gap < NEAR_NESTED
    if link is Link.THREAD:
        return trace.format in failure.formats
    return link is Link.CHAINED


def belongs(trace: Trace, failure: Merged, gap: int) -> bool:
    whole, link = failure.whole, trace.link
    if trace.test and whole.test and trace.test != whole.test:
        return False
    if goes_on(trace, failure, gap):
        return True
    if whole.link is Link.PRELUDE:
        return trace.kind == "exception" and gap <= NEAR
    if link is Link.WATCHDOG and Link.WATCHDOG in failure.links:
        return trace.facts.rank in (None, whole.facts.rank)
    if whole.test and whole.facts.timed_out and trace.facts.timed_out:
        return not trace.error  # A test's other threads, dumped when its time was up.
    if _repeats(trace, failure):
        return True
    if link is Link.UNCAUGHT and gap <= NEAR_ANNOUNCED and _is_terminating(whole):
        return True
    pid, own_pid = trace.facts.pid, whole.facts.pid
    # A parent names the process that it has lost, however much later.
    is_same_process = pid == own_pid if pid and own_pid else gap <= NEAR
    return is_same_process and _is_same_death(trace, failure, gap)


def _repeats(trace: Trace, failure: Merged) -> bool:
    """An error is logged, and then raised or left to `terminate`, in the same words."""
    whole = failure.whole
    if not first_line_of_message(trace) == first_line_of_message(whole) != "":
        return False
    if trace.link is Link.UNCAUGHT:
        return Link.UNCAUGHT not in failure.links
    return bool(trace.stacks) and not whole.stacks


def _is_same_death(trace: Trace, failure: Merged, gap: int) -> bool:
    """Handlers, debuggers and the shell each tell of one signal in their own layout."""
    whole, error = failure.whole, trace.error
    if whole.kind == "warning":
        return False
    if error and error.signal:
        return not error.type and _signal_joins_failure(error.signal, trace, failure, gap)
    has_died = whole.aborts or whole.kind == "signal"
    if error:
        # A trace whose error is only a guess from the lines above it.
        is_bare_trace = trace.is_generic and bool(trace.stacks)
        return is_bare_trace and has_died and not whole.stacks and gap <= NEAR_ABORT
    is_dump = trace.kind != "exception" and bool(trace.stacks)
    is_new_layout = trace.format not in failure.formats or trace.is_generic
    return is_dump and is_new_layout and (has_died or (whole.is_generic and gap <= NEAR_ANNOUNCED))


def _signal_joins_failure(signal: str, trace: Trace, failure: Merged, gap: int) -> bool:
    """Whether a trace with this signal repeats the failure, or is of the abort that followed it."""
    whole, is_exit_report = failure.whole, trace.facts.is_exit_report
    if not whole.error:
        # Some handlers name the signal below their trace.
        return is_exit_report or (not trace.stacks and gap <= NEAR_ANNOUNCED)
    if not whole.error.signal:
        return signal in ("SIGABRT", "SIGTRAP") and whole.aborts
    if signal != whole.error.signal:
        in_handler = any("<signal handler called>" in stack for stack in _functions(trace))
        return signal == "SIGABRT" and (in_handler or is_exit_report or whole.aborts)
    # Ray and MPI print one handler's dump twice.
    is_by_handler = any(stack.by_handler for stack in whole.stacks)
    is_copy = is_by_handler and _functions(trace) == _functions(whole)
    is_new_layout = trace.format not in failure.formats
    return is_new_layout or (not whole.facts.pid and (is_copy or not whole.stacks))


def _is_terminating(trace: Trace) -> bool:
    """A terminate handler may print its stack, and leave the message to the runtime's own."""
    functions = (function for stack in _functions(trace) for function in stack if function)
    return not trace.error and any(function.startswith(TERMINATE) for function in functions)


def _functions(trace: Trace) -> list[list[str | None]]:
    return [[frame.function for frame in stack.frames] for stack in trace.stacks]
