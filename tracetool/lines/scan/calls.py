"""A large dump's threads repeat their frames with other values, and one reading serves them all."""

from tracetool.lines import shortcuts
from tracetool.lines.grammar.line_patterns import Grammar, Match
from tracetool.lines.line import Call, Line

MAX_KNOWN = 10_000
# Fewer than the scan keeps below a recognised line.
MAX_FOLDED = 200


class Calls:
    def __init__(self, grammar: Grammar) -> None:
        self.heading = grammar.thread_heading
        # Each frame's number and parts, by its text before and after the values.
        self.known: dict[tuple[str, str], tuple[int, Match]] = {}

    def fold(self, lines: list[Line]) -> list[Line]:
        """The lines, less the known frames straight below a thread's heading. That carries them."""
        if not (known := self.known):
            return lines
        kept: list[Line] = []
        run: list[Call] | None = None
        for line in lines:
            if run is not None:
                head, _, rest = line.text.partition(" (")
                values, _, tail = rest.rpartition(")")
                frame = known.get((head, tail))
                # Where line breaks were lost, more frames stand between the two.
                if frame and frame[0] == len(run) and "#" not in values:
                    run.append((frame[1], values))
                    continue
            run = None
            if self.heading.start.fullmatch(line.text) and line.text.isprintable():
                line.pattern, line.match = self.heading, self.heading.match(line.text)
                run = line.folded = []
            kept.append(line)
        return kept

    def learn(self, raw: list[Line], cleaned: list[Line]) -> None:
        """Be told of a chunk. A frame counts if it was neither split nor decoded."""
        if not shortcuts.ARE_ON or len(self.known) >= MAX_KNOWN:
            return
        frames = {line for line in raw if line.pattern is self.heading.frames}
        for line in frames.intersection(cleaned):
            assert line.match
            (start, end), number = line.match.span("values"), int(line.match["index"])
            if start > 0 and number < MAX_FOLDED:
                key = line.text[: start - len(" (")], line.text[end + len(")") :]
                self.known.setdefault(key, (number, line.match))
