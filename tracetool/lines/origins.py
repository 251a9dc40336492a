"""Turns the labels that prefixes gave a line into the process that printed it."""

from operator import attrgetter

from tracetool.lazy import regex
from tracetool.lines.line import Label, Line, text_of
from tracetool.model import Process

Labels = tuple[Label, ...]

CTEST = regex(r"\n(?:Test command: |[^\S\n]*Start +\d+: |Test timeout computed)")
# How many lines that are no frames may follow a message's first line and still belong to it.
MESSAGE_LINES = 15
LABELS = attrgetter("labels")
MAX_CACHED = 20_000
# These services print the traces of other processes.
REPORTERS = ("systemd-coredump[", "abrt-notification[")


class Origins:
    def __init__(self) -> None:
        self.is_ctest = False
        self.global_ranks: dict[Labels, set[int]] = {}
        self.named: dict[Labels, Process] = {}
        self.last = Line(0, "")
        # Those of a split line's first piece, which stand before all its pieces.
        self.leading: Labels = ()
        # For the labels of an outer prefix: a message's first line, and how many more it may have.
        self.messages: dict[Labels, tuple[Line, int]] = {}

    def assign(self, lines: list[Line]) -> None:
        if not self.messages and not any(map(LABELS, lines)):
            return
        if not self.is_ctest and CTEST.search("\n" + text_of(lines)):
            self.is_ctest = True
            self.named.clear()
        if len(self.named) > MAX_CACHED:
            self.named, self.global_ranks, self.messages = {}, {}, {}
        for line in lines:
            last = self.last
            if line.number != last.number:
                self.leading = line.labels
            elif line.labels != last.labels:
                line.labels = _outer(self.leading) + line.labels if line.labels else last.labels
            if line.labels or self.messages:
                line.process = self._continued(line) or self._named(line.labels)
            self.last = line

    def _continued(self, line: Line) -> Process | None:
        """Whose message goes on here. PyTorch and journald label only its first line."""
        labels = line.labels
        if labels and labels[-1].kind in ("rank", "service"):
            self.messages.pop(labels[:-1], None)
            if line.entry or labels[-1].kind == "service":
                self.messages[labels[:-1]] = line, MESSAGE_LINES
            return None
        first, left = self.messages.pop(labels, (None, 0))
        if not first or not left:
            return None
        if first.labels[-1].kind == "service":
            goes_on = line.text.startswith(" ")
        else:
            goes_on = not line.entry and not (line.pattern and line.pattern.begins_trace)
        if goes_on:
            self.messages[labels] = first, MESSAGE_LINES if line.is_frame else left - 1
        return first.process if goes_on else None

    def _named(self, labels: Labels) -> Process:
        if labels not in self.named:
            self.named[labels] = self._name(labels)
        return self.named[labels]

    def _name(self, labels: Labels) -> Process:
        """The rank is the global one, or else the innermost number."""
        names, numbers, rank = [], [], None
        for label in (label for label in labels if not label.value.startswith(REPORTERS)):
            if label.kind in ("name", "service"):
                names.append(label.value)
            elif label.kind == "number" and self.is_ctest:
                names.append(f"test{label.value}")
            elif label.kind == "rank":
                rank = int(label.value)
            else:
                numbers.append(int(label.value))
        outer = _outer(labels)
        if rank is not None and numbers:
            self.global_ranks.setdefault(outer, set()).add(rank)
            self.named.pop(outer, None)
        if rank is not None or not numbers:
            return Process(tuple(names), rank)
        ranks = self.global_ranks.get(outer, set())
        if len(ranks) == 1:
            return Process(tuple(names), *ranks)
        names += map(str, numbers[:-1])
        # A task that has spoken for several ranks is a node with a launcher of its own.
        if len(ranks) > 1 and outer[-1].kind != "local":
            return Process((*names, f"task{numbers[-1]}"))
        return Process(tuple(names), numbers[-1])


def _outer(labels: Labels) -> Labels:
    return tuple(label for label in labels if label.kind != "rank")
