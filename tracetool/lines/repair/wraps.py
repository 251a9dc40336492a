"""Joins lines that a terminal, a mail program or the debugger wrapped."""

from collections import Counter
from itertools import pairwise

from msgspec import Struct

from tracetool.lazy import regex
from tracetool.lines.grammar.line_patterns import LineKind
from tracetool.lines.line import Line
from tracetool.lines.prefixes import Recogniser
from tracetool.model import Process

MIN_WIDTH = 40
# The share of the broken frames that must end in one column.
MIN_AGREEMENT = 0.8
MAX_PIECES = 100
# After its arguments, the rest of a frame takes no more lines than this.
MAX_CLOSING_PIECES = 4
PATH_END = regex(r"[\w./+:-]{0,500}[./\d]\w*")


def join_cut_lines(lines: list[Line], recogniser: Recogniser) -> list[Line]:
    """Undo a cut at one fixed column, which falls anywhere, also in the middle of a word."""
    width = _cut_width(lines)
    if not width:
        return lines
    result: list[Line] = []
    pieces = 0
    for line in lines:
        is_cut = _width(line) == width
        if pieces and line.text and not _is_new_line(result[-1], line):
            result[-1].text += _piece(result[-1], line)
            recogniser.recognise(result[-1])
        else:
            result.append(line)
            pieces = 0
        pieces = pieces + 1 if is_cut and pieces < MAX_PIECES else 0
    return result


def _cut_width(lines: list[Line]) -> int | None:
    broken: Counter[int] = Counter()
    for line, following in pairwise(lines):
        if following.pattern is not line.pattern and line.is_frame and _may_be_rest(following):
            # A path that is cut short looks whole, and only its end on the next line shows it.
            is_cut = not line.is_whole or PATH_END.fullmatch(following.text)
            if is_cut and not _is_wrapped_by_producer(line, following):
                broken[_width(line)] += 1
    if not broken:
        return None
    width = max(broken)
    # Copying drops a space in the last column.
    agreeing = broken[width] + (broken[width - 1] if broken[width] > broken[width - 1] else 0)
    if width < MIN_WIDTH or agreeing < MIN_AGREEMENT * broken.total():
        return None
    if any(line.is_frame and _width(line) > width for line in lines):
        return None
    cuts = [pair for pair in pairwise(lines) if _width(pair[0]) == width]
    return width if cuts[1:] or _ends_like_another(*cuts[0], lines) else None


def _ends_like_another(start: Line, rest: Line, lines: list[Line]) -> bool:
    """One line alone shows no column, unless its rest completes a path that another frame has."""
    path = start.text.rpartition(" ")[2] + rest.text
    return any(line.is_frame and line.text.endswith(f" {path}") for line in lines)


def _may_be_rest(line: Line) -> bool:
    return bool(line.text.strip()) and not _begins_line(line)


def _width(line: Line) -> int:
    return len(line.prefix) + len(line.text)


def _piece(start: Line, line: Line) -> str:
    """The line's text, and its prefix unless that was added after the cut."""
    has_own = len(line.prefix) == len(start.prefix) or start.prefix.startswith(line.prefix.rstrip())
    return line.text if has_own else line.prefix + line.text


def _is_new_line(start: Line, line: Line) -> bool:
    """Whether the line above happened to fill its last column exactly."""
    is_open = start.is_frame and not start.is_whole
    if (line.entry and not start.entry) or _begins_line(line, is_open):
        return True
    return start.is_frame and start.is_whole and line.text.startswith("  ")


def _begins_line(line: Line, below_open_frame: bool = True) -> bool:
    """The rest of a frame may hold any message, in the value of an argument."""
    pattern = line.pattern
    return pattern is not None and (
        pattern.is_distinct or pattern.kind is LineKind.LINE and not below_open_frame
    )


class LastFrame(Struct):
    """A process's last frame, and its text with the lines since that have not made it whole."""

    line: Line
    text: str
    rest: list[Line] = []


def join_wrapped_frames(lines: list[Line]) -> list[Line]:
    """Give each frame the lines below it that complete it."""
    taken: set[Line] = set()
    frames: dict[Process, LastFrame] = {}
    last, process = None, Process()
    for line in lines:
        pattern = line.pattern
        is_next = last and pattern is last.pattern
        if is_next or (pattern and pattern.is_frame and not (last and _is_rest(last, line))):
            if last and last.process is not line.process:
                frames[last.process] = LastFrame(last, last.text)
            last = line
            continue
        if last:
            frames[last.process], process, last = LastFrame(last, last.text), last.process, None
        if not frames:
            continue
        # The rest of a line may lack the prefix of its start.
        process = line.process if line.process.depth else process
        if (opened := frames.pop(process, None)) and _may_complete(opened, line):
            frame = opened.line
            opened.rest.append(line)
            opened.text = _joined(opened.text, _piece(frame, line))
            if frame.pattern and (match := frame.pattern.whole(opened.text)):
                frame.text, frame.match = opened.text, match
                taken.update(opened.rest)
                opened.rest.clear()
            frames[process] = opened
    return [line for line in lines if line not in taken] if taken else lines


def _is_rest(frame: Line, line: Line) -> bool:
    """The rest of a frame can look like a frame of an unknown layout."""
    return not _begins_line(line) and not frame.is_whole


def _may_complete(opened: LastFrame, line: Line) -> bool:
    frame, pieces, text = opened.line, opened.rest, opened.text
    is_closed = 0 < text.count("(") <= text.count(")")
    most = MAX_CLOSING_PIECES if is_closed else MAX_PIECES
    if len(pieces) > most or (line.entry and line.entry != frame.entry):
        return False
    is_open = bool(pieces) or not frame.is_whole
    return _is_wrapped_by_producer(frame, line) or (is_open and not _begins_line(line))


def _is_wrapped_by_producer(frame: Line, line: Line) -> bool:
    text = line.text.removeprefix(" " * frame.indent)
    return bool(frame.pattern and frame.pattern.wrapped.match(text))


def _joined(text: str, piece: str) -> str:
    last_word = text.rpartition(" ")[2]
    in_path = "/" in last_word and (piece.startswith("/") or last_word.endswith(("/", "-")))
    return text + piece if in_path else f"{text.rstrip()} {piece.lstrip()}"
