"""The few lines above a failure that add something to it."""

from bisect import bisect_left
from itertools import takewhile

from tracetool.diagnose.errors import message_of
from tracetool.job.excerpt.ranking import ROUTINE_COUNT, Ranking
from tracetool.job.failures import Failure
from tracetool.lines.line import Line
from tracetool.lines.tone import SELDOM_FATAL, TONE_COLUMNS, Tone, template_of, tone_of

# How many lines above a failure may give its cause, how many may be quoted, and how many are.
CONTEXT_LINES, QUOTED_LINES, MAX_CONTEXT = 100, 20, 3
# A line with only a word of trouble explains a failure from no further than this.
ADJACENT_LINES = 3


def context_lines(failure: Failure, above: list[Line]) -> list[Line]:
    """The rare error lines of its process since its last trace, and any trouble just above."""
    process, since = failure.incident.process, _end_of_last_trace(failure)
    recent = [line for line in above[-CONTEXT_LINES:] if line.number > since]
    ranking = Ranking([line for line in recent if line.process.may_be(process)], [])
    # A runner's own lines stand above a test's failure.
    adjacent = len(ranking.lines) - (0 if failure.incident.test else ADJACENT_LINES)
    telling = [
        scored.line
        for scored in ranking.scored
        if (scored.position >= adjacent and _may_explain(scored.line))
        or (scored.tone >= Tone.ERROR and scored.count < ROUTINE_COUNT)
    ]
    distinct = {template_of(line.text): line for line in reversed(new_to(failure, telling))}
    lines = list(reversed(distinct.values()))
    return lines if len(lines) <= MAX_CONTEXT else lines[:1] + lines[1 - MAX_CONTEXT :]


def _may_explain(line: Line) -> bool:
    return not (line.text.endswith(":") or SELDOM_FATAL.match(line.text))


def _end_of_last_trace(failure: Failure) -> int:
    """The last line of its process's previous failure, or 0."""
    failures, process = failure.run.failures, failure.incident.process
    end = bisect_left(failures, failure.first_line, key=lambda other: other.first_line)
    for other in reversed(failures[max(end - CONTEXT_LINES, 0) : end]):
        # Ranks that fail at once print into each other.
        is_above = other.last_line < failure.first_line and other.incident.kind != "warning"
        if is_above and other.basis == "trace" and other.incident.process.may_be(process):
            return other.last_line
    return 0


def worth_quoting(context: list[Line], above: list[Line], first_line: int) -> list[Line]:
    """The context lines that stand near the failure, with no progress after them."""
    # A bar that was left open shares its line with the trace.
    recent = reversed([line for line in above if line.number < first_line][-QUOTED_LINES:])
    since_progress = list(takewhile(lambda line: tone_of(line) is not Tone.PROGRESS, recent))
    return [line for line in context if line in since_progress]


def new_to(failure: Failure, lines: list[Line]) -> list[Line]:
    """The lines that do not repeat the failure's message."""
    message = message_of(failure.incident)[:TONE_COLUMNS]
    first = message.partition("\n")[0]
    return [
        line
        for line in lines
        if line.text.strip() not in message and not (first and first in line.text)
    ]
