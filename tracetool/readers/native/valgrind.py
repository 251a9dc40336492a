"""The errors of Valgrind's Memcheck, Helgrind and DRD."""

from collections.abc import Iterator

from tracetool.lazy import regex
from tracetool.lines.grammar.line_patterns import LineKind, LinePattern, Match
from tracetool.model import Error, Format, Frame, Stack
from tracetool.readers.cursor import Lines
from tracetool.readers.events import Event, Trace
from tracetool.readers.frames import address_of, number_of

VALGRIND = Format("valgrind", is_debugger=True)

FRAME = LinePattern(
    LineKind.FRAME,
    r"(?<!\S)(?P<word>‹at 0x|by 0x›)(?P<address>[0-9A-F]+): ",
    r"(?P<function>.*?)(?: \((?:(?:with)?in (?P<module>[^()]+)"
    r"|(?P<file>[^\s()]+):(?P<line>\d{1,9}))\))?",
    scan_for=r"(?:at|by) 0x[0-9A-F]+: ",
    example="   at 0x10A925: shop::checkout(int) (crash.cc:21)",
)
ERROR = LinePattern(
    LineKind.LINE,
    r"(?P<type>«Invalid read|Invalid write»)(?= of size)|(?P<misuse>«Invalid free\("
    r"|Mismatched free\(»"
    r"|«Conditional jump or move|Use of uninitialised value|Syscall param »"
    r"|«Source and destination overlap|Jump to the invalid address|Possible data race»(?= during)"
    r"|Conflicting (?:load|store) «by thread»|«Thread #\d»\d*:? (?:lock order|unlocked|Exiting"
    r"|Bug|Attempt to|pthread_))"
    r"|[\d,]+ (?:\(.*\) )?bytes in [\d,]+ blocks are (?P<leak>«definitely lost»)",
    example="Invalid read of size 4",
)
DEATH = LinePattern(
    LineKind.LINE,
    r"«Process terminating with default action of signal »\d+ \((?P<signal>SIG\w+)\)",
    example="Process terminating with default action of signal 11 (SIGSEGV)",
)

ADDRESS = regex(r"(?:Address|at address) (0x[0-9a-fA-F]{1,16})(?: is not stack'd|$)")
# Stacks that tell of no error.
HARMLESS = regex(r"was created|still reachable|(?:possibly|indirectly) lost|was first observed")
SECTION_GAP, WRAPPED_LINES = 4, 2


def read_error(lines: Lines) -> Iterator[Event]:
    """An error's stacks, and the process's death if that is at the same place."""
    first = lines.line
    report = Trace(VALGRIND, "exception")
    if first.pattern is ERROR:
        parts = lines.take_first().groupdict()
        type = parts["type"] or parts["leak"] or parts["misuse"].rpartition(": ")[2].strip("( ")
        report.error = Error(type, first.text.strip())
    label = next((other.text for other in reversed(lines.above()) if other.text), "")
    if first.pattern is FRAME and HARMLESS.search(label):
        _frames(lines)
        return
    for line in lines.following(SECTION_GAP):
        if line.pattern is FRAME and not HARMLESS.search(label):
            _add_stack(report, _frames(lines), label)
        elif (death := line.fit(DEATH)) and _may_end(report):
            lines.take()
            report.kind = report.kind if report.error else "signal"
            report.error = report.error or Error()
            report.error.signal = death["signal"]
        elif line.is_foreign or line.text.startswith("-----"):
            break
        elif report.error and (address := ADDRESS.search(line.text)):
            report.error.fault_address = int(address[1], 16)
        label = line.text.strip()
    yield report


def _may_end(report: Trace) -> bool:
    """Only an access outside the process's memory kills it."""
    error = report.error
    return error is None or (error.fault_address is not None and not error.signal)


def _add_stack(report: Trace, frames: list[Frame], label: str) -> None:
    stack = Stack(VALGRIND, frames=frames)
    if report.stacks and report.error and report.error.signal:
        stack.purpose, stack.label = "related", "at its death"
    elif report.stacks:
        stack.purpose, stack.label = "history", "freed" if label.endswith("free'd") else label
    report.stacks.append(stack)


def _frames(lines: Lines) -> list[Frame]:
    lines.advance()
    frames: list[Frame] = []
    for line in lines.following(WRAPPED_LINES):
        match = line.match if line.pattern is FRAME else None
        is_open = lines.line.text.count("(") > lines.line.text.count(")")
        if not match and not line.prefix and not line.pattern and (is_open or not line.indent):
            continue  # The rest of a frame that was wrapped.
        if not match or (frames and match["word"].startswith("at")):
            break
        lines.take()
        frames.append(_frame(match))
    return frames


def _frame(match: Match) -> Frame:
    function = match["function"].partition(" (in")[0].removesuffix("???") or None
    frame = Frame(function=function, address=address_of(match["address"]), module=match["module"])
    frame.file, frame.line = match["file"], number_of(match["line"])
    return frame


READERS = dict.fromkeys((FRAME, ERROR, DEATH), read_error)
