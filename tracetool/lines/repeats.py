"""Prefixes that are in no list, learned because they repeat down a trace."""

import re

from tracetool.lazy import regex
from tracetool.lines.line import Label, Line
from tracetool.lines.prefixes import CLOCK, DATE, LEVEL, Recogniser

MAX_PREFIXES = 64
MAX_LENGTH = 200
MAX_TRIES = 500
NEARBY = 12
# A line with a frame or a heading behind the prefix has two, and any other line with it one.
MIN_VOTES = 4

VARYING = regex(rf"(\b[0-9a-f]*\d[0-9a-f]*\b|\d+)|( +)|(\b(?:{LEVEL})\b)|.")
# A message, a progress bar or another rank's line of source may stand before a heading too.
NO_PREFIX = regex(
    r"(?:Error|Exception|Warning)(?:[:(]|$)|what\(\)| = |^[^\"]*=\"[^\"]*$|^\s*traceback :"
    r"|it/s|s/it|\bself\.|^\s*return "
)
TIME = regex(rf"(?:{DATE}[T _])?{CLOCK}")
NO_LABEL = regex(rf"{DATE}T?|{CLOCK}Z?|(?<![\w.])\d+\.\d+s?\b(?!\.)|\b(?:{LEVEL})\b|\S+\.\w+:\d+")
RANK = regex(r"(?i)\brank[ _=:-]?(\d{1,7})|^\s*\[(\d{1,7})\]\s*$")
HOST = regex(r"([\w.-]+): ?")
WORDS = regex(r"\w(?:.*\w)?")


class RepeatedPrefixes:
    def __init__(self, recogniser: Recogniser) -> None:
        self.recogniser = recogniser
        self.learned: set[str] = set()
        self.pattern = regex("(?!)")

    def learn(self, lines: list[Line]) -> None:
        """Learn from the lines where a frame or a heading stands behind something."""
        columns = {
            at: column
            for at, line in enumerate(lines)
            if line.may_hold_starts and (column := self.column_of_trace(line))
        }
        tried: set[tuple[str, int]] = set()
        for position, column in columns.items():
            if len(self.learned) >= MAX_PREFIXES or len(tried) > MAX_TRIES:
                break
            text = lines[position].text
            lead = text[:column].rstrip()
            if NO_PREFIX.search(lead) or self._is_explained(text, len(lead)):
                continue
            pattern = VARYING.sub(_generalized, lead)
            if (pattern, position // NEARBY) in tried:
                continue
            tried.add((pattern, position // NEARBY))
            if _votes(re.compile(pattern), lines, position, columns) >= MIN_VOTES:
                self.learned.add(pattern)
                longest_first = sorted(self.learned, key=lambda prefix: (-len(prefix), prefix))
                self.pattern = re.compile(f"(?:{'|'.join(longest_first)})[ \t]?")

    def column_of_trace(self, line: Line) -> int:
        """Where a frame or a heading stands behind unknown text, or 0."""
        if line.pattern and not line.pattern.is_aside:
            return 0
        starts = self.recogniser.grammar.loose_starts(line.text[: MAX_LENGTH * 5])
        column = starts[0][1].start() if starts else 0
        return column if column <= MAX_LENGTH and line.text[:column].strip(" \t*") else 0

    def _is_explained(self, text: str, length: int) -> bool:
        if not (known := self.pattern.match(text)):
            return False
        self.recogniser.recognise(rest := Line(0, text[known.end() :]))
        return known.end() >= length or rest.pattern is not None

    def strip(self, lines: list[Line]) -> None:
        if not self.learned:
            return
        found = [
            (line, match[0], _label(match[0]))
            for line in lines
            if not _is_known_frame(line) and (match := self.pattern.match(line.text))
        ]
        labels = {label for _, _, label in found}
        # One label tells no processes apart, and one for each line is a counter.
        names_processes = 1 < len(labels) <= len(found) / 3
        for line, prefix, label in found:
            line.prefix += prefix
            line.text = line.text[len(prefix) :]
            if time := TIME.search(prefix):
                line.stamp = time[0]
            if rank := RANK.search(prefix):
                line.labels += (Label("task", rank[1] or rank[2]),)
            elif label and (names_processes or HOST.fullmatch(prefix)):
                line.labels += (Label("name", label),)
            self.recogniser.recognise(line)


def _is_known_frame(line: Line) -> bool:
    """A guess at an unknown layout may have taken the prefix for a part of the frame."""
    return line.is_frame and line.is_foreign


def _generalized(match: re.Match[str]) -> str:
    kinds = {1: " *[0-9a-f]+", 2: " +?", 3: f"(?:{LEVEL})"}
    return kinds.get(match.lastindex or 0) or re.escape(match[0])


def _votes(
    pattern: re.Pattern[str], lines: list[Line], position: int, columns: dict[int, int]
) -> int:
    nearby = range(max(position - NEARBY, 0), min(position + NEARBY + 1, len(lines)))
    return sum(2 if at in columns else 1 for at in nearby if pattern.match(lines[at].text))


def _label(prefix: str) -> str:
    words = WORDS.search(NO_LABEL.sub("", prefix))
    return " ".join(words[0].split()) if words else ""
