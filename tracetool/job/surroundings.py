"""What the plain lines around a trace say of it: its time, who logged it, and what came after."""

from tracetool.job.failures import Failure, Work
from tracetool.job.output import Output
from tracetool.lines.grammar.line_patterns import TAIL_LINES
from tracetool.lines.line import Line
from tracetool.lines.times import stamp_of
from tracetool.lines.tone import Tone, tone_of, tone_of_text
from tracetool.model import outermost_python_frames
from tracetool.readers.events import Link

# How near a stamp must stand to give a failure without one its time.
STAMP_LINES = 10
# More work than this after a failure changes no decision.
ENOUGH_WORK = 200
# Python prints the frames of an uncaught error down to one of these. A syntax error has none.
ENTRY_POINTS = ("<module>", "_run_module_as_main", None)
# Hydra trims the traceback of an uncaught error, and names this variable just below it.
TRIMMED_TRACEBACK, TRIMMED_LINES = "HYDRA_FULL_ERROR", 3
# NumPy prints this traceback itself, and leaves it to the importer whether to fail.
PRINTED_ONLY = "_ARRAY_API not found"
# A logger in such a file prints no Python traceback.
NATIVE_SOURCES = (".cc", ".cpp", ".cu", ".h")


def read_surroundings(failure: Failure, output: Output) -> None:
    trace = failure.trace
    nearby = output.between(failure.first_line - 10 * STAMP_LINES, failure.first_line)
    above = [line for line in nearby if line.process.may_be(trace.process)][-STAMP_LINES:]
    following = output.between(failure.last_line + 1, failure.last_line + TAIL_LINES)
    below = [line for line in following if line.process == trace.process]
    header = above[-1] if above and above[-1].number + 1 >= failure.first_line else None
    is_trimmed = any(TRIMMED_TRACEBACK in line.text for line in below[:TRIMMED_LINES])
    outermost = outermost_python_frames(trace.stacks) if trace.kind == "exception" else []
    reaches_script = any(frame.name in ENTRY_POINTS for frame in outermost)
    failure.is_uncaught = trace.facts.is_uncaught or is_trimmed or reaches_script
    if trace.link is Link.TRACEBACK:
        _read_logger(failure, header)
    own_stamp = trace.stamp or (header.stamp if header and failure.logged_as else None)
    borrowed = next((line.stamp for line in reversed(above) if line.stamp), None)
    failure.stamp, failure.has_own_stamp = stamp_of(own_stamp or borrowed), bool(own_stamp)
    failure.work_after = _work_in(below)


def _read_logger(failure: Failure, header: Line | None) -> None:
    """A logger prints its message, and then the traceback with or without its prefix."""
    trace = failure.trace
    entry = trace.entry or (header and header.entry)
    if trace.error and trace.error.message == PRINTED_ONLY:
        failure.logged_as = "harmless"
    elif not entry or (entry.file or "").endswith(NATIVE_SOURCES):
        return
    elif entry.level in ("error", "fatal"):
        failure.logged_as = "error"
    elif trace.entry or (header and _speaks_of(failure, header)):
        failure.logged_as = "harmless"


def _speaks_of(failure: Failure, header: Line) -> bool:
    """An uncaught error follows any ordinary entry, so that must have a word of trouble."""
    is_warning = tone_of(header) is Tone.WARNING
    return (is_warning and not failure.is_uncaught) or tone_of_text(header.text) >= Tone.RELAY


def _work_in(lines: list[Line]) -> Work:
    said = [line for line in lines[:ENOUGH_WORK] if tone_of(line) is not Tone.TEARDOWN]
    said = [line for line in said if line.entry or tone_of(line) is not Tone.WARNING]
    logged = [line for line in said if line.entry and line.entry.level == "info"]
    first_line = said[0].number if said else None
    return Work(first_line, len(said), _count_progress(said), len(logged), _count_progress(logged))


def _count_progress(lines: list[Line]) -> int:
    return list(map(tone_of, lines)).count(Tone.PROGRESS)
