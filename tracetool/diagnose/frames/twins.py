"""Most threads of a large dump have the same frames as another, and are looked at once for all."""

from collections.abc import Callable, Hashable
from operator import attrgetter

from tracetool.lines import shortcuts
from tracetool.model import Frame, Incident, Stack

# All that a log says of a frame, but for its argument values.
CALL = attrgetter(
    "index", "function", "name", "address", "module", "file", "line", "module_offset",
    "symbol_offset", "code", "repeats",
)  # fmt: skip
ROLES = attrgetter("roles")


def link_twins(stacks: list[Stack]) -> None:
    first: dict[Hashable, Stack] = {}
    for stack in stacks if shortcuts.ARE_ON else ():
        if stack.purpose == "thread":
            twin = first.setdefault((stack.format, stack.is_idle, *map(CALL, stack.frames)), stack)
            stack.twin = None if twin is stack else twin


def likeness(stack: Stack) -> Hashable:
    """Equal for twins whose frames have the same roles."""
    return id(stack.twin or stack), *map(ROLES, stack.frames)


def mark_each(stacks: list[Stack], mark: Callable[[Stack], None]) -> None:
    """Have `mark`, which reads no argument values, give roles to the frames of each stack."""
    marked: dict[Hashable, Stack] = {}
    for stack in stacks:
        first = marked.setdefault(likeness(stack), stack) if stack.twin else stack
        if first is stack:
            mark(stack)
        else:
            for frame, other in zip(stack.frames, first.frames, strict=True):
                frame.roles = other.roles


def share_frames(incident: Incident) -> None:
    """Leave a diagnosed dump one copy of each stack's frames, and so less to mask."""
    # The library that a thread loads is read from its values.
    in_phase = {stage.stack for stage in incident.stages}
    shared: dict[Hashable, list[Frame]] = {}
    for position, stack in enumerate(incident.stacks if incident.reading else ()):
        if position not in in_phase:
            stack.frames = shared.setdefault(likeness(stack), stack.frames)
