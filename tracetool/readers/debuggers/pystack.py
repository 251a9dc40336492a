"""PyStack's dumps, in which native and Python frames stand in one stack."""

from collections.abc import Iterator

from tracetool.lines.grammar.line_patterns import LineKind, LinePattern, Match
from tracetool.lines.line import Line
from tracetool.model import Format, Frame, Owner, Stack
from tracetool.readers.cursor import Lines
from tracetool.readers.debuggers.observed import read_observations
from tracetool.readers.events import Event, Trace
from tracetool.readers.frames import number_of, read_frames

PYSTACK = Format("pystack", hides_interpreter=True)

THREAD = LinePattern(
    LineKind.HEADING,
    r"«Traceback for thread »(?P<thread>\d{1,9}) (?:\((?P<name>.{0,200}?)\) )?"
    r"(?:\[(?P<state>[^\]]*)\] )?\(most recent call last\):",
    example="Traceback for thread 4242 (python) [Has the GIL] (most recent call last):",
)
FRAME = LinePattern(
    LineKind.FRAME,
    r'(?P<language>«\(Python\) File |\(C\) File »)"(?P<file>[^"]*)", line (?P<line>\d{1,9}), in ',
    r"(?P<function>.*?)(?: \(inlined\))?(?: \((?P<module>[^()]*)\))?",
    example='    (C) File "???", line 0, in sem_wait (libc.so.6)',
)
# tracetool's own dumps add this below a frame's line of source.
HELD = LinePattern(
    LineKind.DETAIL, r"# inside: with ", r"(?P<lock>.+)", example="   # inside: with self.lock"
)
THREAD_GAP, FRAME_INDENT = 50, 4


def read_dump(lines: Lines) -> Iterator[Event]:
    dump = Trace(PYSTACK)
    while heading := lines.take_next(THREAD, THREAD_GAP):
        lwp, frames = int(heading["thread"]), read_frames(lines, _parse)[::-1]
        dump.stacks.append(
            Stack(PYSTACK, heading["thread"], frames, "thread", heading["name"], lwp)
        )
        dump.facts.all_threads = True
        if "Has the GIL" in (heading["state"] or ""):
            dump.facts.owners[:] = [Owner(lwp, "gil")]
    if not dump.stacks:
        dump.stacks.append(Stack(PYSTACK, None, read_frames(lines, _parse)[::-1], "thread"))
    read_observations(lines, dump)
    yield dump


def _parse(line: Line, above: Frame | None) -> Frame | None:
    """A new frame, or `above` with this line's lock or source added, or None."""
    if match := line.fit(FRAME):
        return _frame(match)
    if above and (held := line.fit(HELD)):
        above.held += (held["lock"],)
        return above
    is_source = line.indent > FRAME_INDENT and not line.is_foreign
    if is_source and above and above.name and not above.code:
        above.code = line.text.strip()
        return above
    return None


def _frame(match: Match) -> Frame:
    function, file = (None if part == "???" else part for part in match.group("function", "file"))
    if function and function.startswith("0x"):
        return Frame(address=function, module=match["module"])
    frame = Frame(function=function, module=match["module"], line=number_of(match["line"]))
    frame.name = function if "Python" in match["language"] else None
    # Where it knows no source, it repeats the module.
    frame.file = file if file != frame.module else None
    return frame


READERS = {THREAD: read_dump, FRAME: read_dump}
