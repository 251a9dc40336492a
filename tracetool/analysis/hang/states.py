"""Reads from one stack what its thread is doing."""

from functools import lru_cache

from tracetool.analysis.hang.threads import LOCKS, MAX_OWN, THIS, Thread
from tracetool.analysis.hang.wrappers import (
    is_named_for_locking,
    is_wrapper,
    wait_in_statement,
    wrapped_wait,
)
from tracetool.analysis.roles import name_of
from tracetool.lazy import regex
from tracetool.model import Frame, Stack

# Where a wait is built on another, the first in this order is the one that the program asked for.
WAITS = (
    "gil", "guard", "future", "join", "destroy", "event", "rwlock", "internal", "mutex",
    "condition", "barrier", "semaphore", "child", "file", "sleep", "input", "output", "once",
    "unknown",
)  # fmt: skip
PYTHON_WAITS = (
    "child", "future", "join", "barrier", "semaphore", "mutex", "output", "input", "condition",
)  # fmt: skip

LOCK_ARGUMENTS = {
    "rwlock": regex(r"rwlock(?:@entry)?=(0x[0-9a-f]+)(?: <(.*?)>(?:,|$))?"),
    "condition": regex(r"mutex(?:@entry)?=(0x[0-9a-f]+)(?: <(.*?)>(?:,|$))?"),
}
LOCK_ARGUMENT = regex(
    r"(?:mutex|futex|futex_word|once|once_control|\bg)(?:@entry)?=(0x[0-9a-f]+)(?: <(.*?)>(?:,|$))?"
)
JOINED = regex(r"threadid(?:@entry)?=(\d{1,20})\b")
EXPECTED = regex(r"expected(?:@entry)?=(\d{3,9})\b")
NULL_PAGE = 4096


def read_thread(position: int, stack: Stack) -> Thread:
    frames = stack.frames
    start = next((at for at, it in enumerate(frames) if "machinery" not in it.roles), 0)
    thread = _read_from(start, position, stack)
    signal = thread.find("signal-frame")
    if signal is not None and not thread.is_blocked and signal + 1 < len(frames):
        # A handler for Ctrl-C or a watchdog stands on top of the wait that it interrupted.
        interrupted = _read_from(signal + 1, position, stack)
        return interrupted if interrupted.is_blocked else thread
    return thread


def _read_from(start: int, position: int, stack: Stack) -> Thread:
    frames = stack.frames
    thread = Thread(position, stack, frozenset().union(*{frame.roles for frame in frames}))
    top: list[Frame] = []
    in_top = True
    for at in range(start, len(frames)):
        roles = frames[at].roles
        in_top = in_top and "signal-frame" not in roles
        if "system" not in roles and "binding" not in roles:
            thread.site = at
            break
        if in_top:
            top.append(frames[at])
        in_top = in_top and "evaluation" not in roles
    thread.state = _state(top, thread)
    if in_top:
        top += _pass_wrappers(thread)
    if thread.is_python and thread.state != "gil":
        _read_python(thread, start)
    if thread.state in LOCKS or thread.state == "condition":
        _read_lock(thread, top)
    elif thread.state == "join":
        arguments = ", ".join(frame.args for frame in top)
        pthread, lwp = JOINED.search(arguments), EXPECTED.search(arguments)
        thread.joins = (int(pthread[1]) if pthread else None, int(lwp[1]) if lwp else None)
    return thread


def _pass_wrappers(thread: Thread) -> list[Frame]:
    """Move the site out to the caller of a wait's wrappers, whose names may tell its kind."""
    frames, site = thread.stack.frames, thread.site
    is_locking = thread.state in ("mutex", "rwlock")

    def wraps(frame: Frame) -> bool:
        return is_wrapper(frame) or (is_locking and is_named_for_locking(frame))

    if site is None or not wraps(frames[site]):
        return []
    outer = range(site, min(site + MAX_OWN, len(frames)))
    own = (at for at in outer if "system" not in frames[at].roles and not wraps(frames[at]))
    caller = next(own, None)
    wrappers = frames[site:caller]
    kinds = [wrapped_wait(it.name) for it in wrappers if it.name and "python" not in it.roles]
    kind = next((it for it in reversed(kinds) if it and it != "unknown"), None)
    if not wrappers[0].name and "unnamed-lock" in wrappers[0].roles and thread.state == "unknown":
        kind = kind or "mutex"
    kind = "condition" if any("wait-event" in it.roles for it in wrappers) else kind
    is_spinning = kind == "mutex" and _spins(thread, wrappers)
    if thread.state == "running" and kind != "mutex" and not thread.is_python:
        return []
    if kind and (is_spinning or thread.state in ("unknown", "condition", "semaphore")):
        thread.state = kind
    thread.site = site if caller is None else caller
    return wrappers


def _spins(thread: Thread, wrappers: list[Frame]) -> bool:
    """A loop that sleeps, yields or tests an atomic inside a lock function is a wait."""
    if thread.state != "running":
        return thread.state == "sleep"
    names = (it.name or "" for it in thread.stack.frames[: thread.site] + wrappers)
    return any(word in name.lower() for name in names for word in ("spin", "atomic", "pause"))


def _read_python(thread: Thread, start: int) -> None:
    """The standard library's frames name the wait. Without any, the line itself may."""
    frames = [it for it in thread.stack.frames[start : thread.site] if "python" in it.roles]
    state = _first_wait(frozenset().union(*(it.roles for it in frames)), PYTHON_WAITS)
    # A worker's loop with no task's frame inside it. Its queue may be written in C.
    in_loop = any("pool" in it.roles for it in frames or thread.stack.frames[start:][:1])
    if thread.frame and "standard-library" in thread.frame.roles and thread.state != "running":
        in_loop |= thread.has("pool")  # No frame is the program's.
    if state != "output" and (in_loop or (state == "condition" and _is_pool_at_rest(thread))):
        thread.state = "idle"
    elif state:
        thread.state = state
    elif not frames and thread.frame and (found := wait_in_statement(thread.frame.code)):
        thread.state, thread.symbol = found
    elif thread.stack.is_idle and thread.state == "running":
        thread.state = "unknown"


@lru_cache(maxsize=1024)
def _first_wait(roles: frozenset[str], waits: tuple[str, ...]) -> str | None:
    return next((it for it in waits if f"wait-{it}" in roles), None)


def _state(top: list[Frame], thread: Thread) -> str:
    if not top:
        is_idle = thread.frame and "idle" in thread.frame.roles
        return "idle" if is_idle else "unknown" if thread.stack.is_idle else "running"
    roles = frozenset().union(*[frame.roles for frame in top])
    if "openmp" in top[0].roles or ("openmp" in roles and _is_in_kernel(top[0])):
        return "team" if thread.frame and "idle" not in roles else "idle"
    if not _is_in_kernel(top[0]):
        return "running"
    state = _first_wait(roles, WAITS)
    if state == "once" and not _waits_for_once(top):
        state = _first_wait(roles, ("unknown",))
    if state is None:
        # Without libc's symbols, a join or a semaphore is two or more unnamed frames.
        is_wait = len(top) > 1 and all(not name_of(it) and "runtime" in it.roles for it in top[:2])
        named = {"allocator", "loader"} & roles
        return "unknown" if is_wait and not named else "running"
    # Where Python's frames hide the interpreter's, one stands straight under a wait for the GIL.
    is_evaluating = "evaluation" in roles or (thread.is_python and _is_all_interpreter(top, thread))
    if state == "condition" and is_evaluating and "gil-released" not in roles:
        return "gil"  # A stripped interpreter, whose own locks are semaphores.
    state = "condition" if state == "event" else state
    if state in ("mutex", "internal"):
        state = next(filter(None, map(_lock_taken_by, top)), state)
    if state in ("condition", "semaphore", "unknown", "input") and _is_pool_at_rest(thread):
        return "idle"
    return state


def _is_all_interpreter(top: list[Frame], thread: Thread) -> bool:
    is_merged = thread.stack.format.hides_interpreter
    return is_merged and all(not it.roles.isdisjoint(("runtime", "interpreter")) for it in top)


def _is_in_kernel(frame: Frame) -> bool:
    return "waiting" in frame.roles or (not name_of(frame) and "runtime" in frame.roles)


def _waits_for_once(top: list[Frame]) -> bool:
    """The thread that runs the initialiser has the same frames further out."""
    for frame in top:
        if "wait-once" in frame.roles:
            return True
        if "wait-unknown" not in frame.roles and name_of(frame):
            return False
    return False


def _lock_taken_by(frame: Frame) -> str | None:
    if "loader" in frame.roles or "<_rtld_" in frame.args:
        return "loader"
    return "allocator" if "allocator" in frame.roles else None


def _is_pool_at_rest(thread: Thread) -> bool:
    """It waits in the worker's loop or in the queue's `pop`, and runs no task."""
    if not thread.has("idle") and not thread.has("pool"):
        return False
    frames = thread.stack.frames
    end = len(frames) if thread.site is None else thread.site + 2
    if any("idle" in frame.roles for frame in frames[:end]):
        return True
    own = [frame for frame in frames[thread.site or 0 :] if "system" not in frame.roles]
    is_worker = not thread.has("main") and not thread.has("task") and not thread.has("collective")
    return is_worker and len(own) < 4 and any("pool" in frame.roles for frame in own[:2])


def _read_lock(thread: Thread, top: list[Frame]) -> None:
    pattern = LOCK_ARGUMENTS.get(thread.state, LOCK_ARGUMENT)
    for frame in top:
        match = pattern.search(frame.args) if frame.args else None
        if not match and frame.args and _is_method_of_lock(frame.name or ""):
            match = THIS.search(frame.args)
        if match:
            thread.lock, thread.symbol = int(match[1], 16), match[2]
            break
    if thread.lock is not None and thread.lock < NULL_PAGE:
        # Nothing can wait there: this is a crash, or a value that the optimiser lost.
        thread.lock = None
        if thread.state == "mutex" and "mutex_lock" in (top[0].name or ""):
            thread.state = "running"


def _is_method_of_lock(name: str) -> bool:
    """A guard's constructor has the guard as its `this`."""
    *scopes, function = name.split("::")
    return bool(scopes) and scopes[-1] != function and wrapped_wait(name) == "mutex"
