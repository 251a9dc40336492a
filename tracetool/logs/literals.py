"""Finds which of many cues a line holds, by their plain texts."""

import re
from functools import cached_property
from typing import Any

# Up to this many comparisons of a character, trying each text is quicker than compiling them all.
PLAIN_WORK = 200_000_000
# What trying a text on a line costs beyond the line's characters.
CALL_WORK = 200
# A plain text of up to this length is in too many lines, so its whole cue is tried.
SURE_LENGTH = 3


class Literals:
    """Each cue comes after a text that it always holds. Texts and lines are bytes, as Latin-1."""

    def __init__(self, cues: list[tuple[str, str]]) -> None:
        self.literals = [literal for literal, _ in cues]
        self.patterns = [None if literal[SURE_LENGTH:] else cue for literal, cue in cues]
        self.work = 0

    def positions_in(self, text: str) -> list[int]:
        """The positions in the list of those that it holds, in order."""
        self.work += (len(text) + CALL_WORK) * len(self.literals)
        if self.work < PLAIN_WORK:
            found = [at for at, literal in enumerate(self.literals) if literal in text]
        else:
            found = []
            self._database.scan(text.encode("latin-1"), lambda at, *_: found.append(at))
            found.sort()
        patterns = self.patterns
        return [at for at in found if not (it := patterns[at]) or re.search(it, text, re.ASCII)]

    @cached_property
    def _database(self) -> Any:
        import hyperscan

        spelled = ("".join(f"\\x{ord(it):02x}" for it in text) for text in self.literals)
        cues = [(cue or text).encode() for text, cue in zip(spelled, self.patterns, strict=True)]
        # As a prefilter it takes any pattern, and may find too much.
        flags = hyperscan.HS_FLAG_SINGLEMATCH | hyperscan.HS_FLAG_PREFILTER
        database = hyperscan.Database()
        database.compile(cues, list(range(len(cues))), flags=flags)
        return database
