"""The outer frames that say what a program was at, around the place where a thread stands."""

from tracetool.diagnose.frames.roles import name_of
from tracetool.diagnose.frames.waits import is_wrapper, words_of
from tracetool.frame_roles import FrameRole
from tracetool.lazy import regex
from tracetool.model import Frame

MAX_DEPTH = 40
NEAREST_CALLERS = 2
# What hands a thread its work, or begins a phase. The task lies inside these.
DISPATCHERS: set[FrameRole] = {
    "main", "startup", "pool", "task", "scheduler", "framework", "evaluation", "signal-frame",
    "exit", "loading", "initialiser", "finaliser",
}  # fmt: skip
# A function that has one of these words in its name only starts or passes on a call.
RELAY_WORDS = frozenset({
    "main", "dispatch", "invoke", "trampoline", "wrapper", "thunk", "proxy", "call", "foreach",
    "entry", "routine", "operator", "lambda", "fun", "loop", "poll",
})  # fmt: skip
THREAD_START = regex(r"(?i)thread_?(?:start|func|proc|run|inner)|(?:start|launch|\wise)_?thread")


def outer_calls_of(frames: list[Frame], site: int) -> list[Frame]:
    """The site's nearest callers, and then the outermost function of the task at hand."""
    callers: dict[str | None, Frame] = {}
    for frame in frames[site + 1 : site + MAX_DEPTH]:
        # A toolkit dispatches within itself too, far inside the call that the program made.
        if not frame.roles.isdisjoint(DISPATCHERS) and (callers or "installed" not in frame.roles):
            break
        name = name_of(frame)
        is_own = frame.roles.isdisjoint(("system", "plumbing", "installed"))
        if name and is_own and not is_wrapper(frame) and not _only_relays(name):
            callers.setdefault(name, frame)
    callers.pop(name_of(frames[site]), None)
    found = list(callers.values())
    return found[:NEAREST_CALLERS] + found[NEAREST_CALLERS:][-1:]


def _only_relays(name: str) -> bool:
    function = name.rpartition("::")[2]
    return not RELAY_WORDS.isdisjoint(words_of(function)) or bool(THREAD_START.search(function))
