"""The rows of Qt Creator's Stack view."""

from collections.abc import Iterator

from tracetool.lines.grammar.line_patterns import LineKind, LinePattern
from tracetool.lines.line import Line
from tracetool.model import Format, Frame, Stack
from tracetool.readers.cursor import Lines
from tracetool.readers.events import Event, Trace
from tracetool.readers.frames import address_of, number_of, read_frames
from tracetool.readers.generic.announcements import with_crash_above

QT_CREATOR = Format("qt-creator", is_debugger=True)

PLACED_ROW = LinePattern(
    LineKind.LINE,
    r"\d{1,4}\s+[\w?].{0,2000}‹\.(?:cpp|cc|c|hpp|h|mm)\s+\d+\s+0x›[0-9a-f]{5,16}\s*$",
    example="3  Model::rowCount    model.cpp    42    0x555555569f10",
    scan_for=r"\d\s+0x[0-9a-f]{5}",
)
ROW = LinePattern(
    LineKind.DETAIL,
    r"(?P<index>\d{1,4})\s+",
    r"(?P<function>\S+(?: \S+)*?)"
    r"(?:\s+(?P<file>\S+\.\w+)\s+(?P<line>\d{1,9})|\s\s+(?P<module>\w+))?"
    r"\s+(?P<address>0x[0-9a-f]+)\s*",
    example="1  raise    0x7ffff6b1c2d3",
)


def read_stack(lines: Lines) -> Iterator[Event]:
    """Only a row with a source line is distinct, so the rows without one may stand above it."""
    above = [line for line in lines.above() if line.fit(ROW)]
    frames = [frame for line in above if (frame := _parse(line, None))]
    frames += read_frames(lines, _parse, 0)
    lines.take_above(above)
    stack = Stack(QT_CREATOR, frames=frames, purpose="thread")
    yield with_crash_above(lines, Trace(QT_CREATOR, stacks=[stack]))


def _parse(line: Line, above: Frame | None) -> Frame | None:
    if not (match := line.fit(ROW)):
        return None
    function = None if match["function"] == "??" else match["function"]
    frame = Frame(int(match["index"]), function, address=address_of(match["address"]))
    frame.module, frame.file, frame.line = match["module"], match["file"], number_of(match["line"])
    return frame


READERS = {PLACED_ROW: read_stack}
