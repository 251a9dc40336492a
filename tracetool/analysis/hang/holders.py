"""Who may hold what each blocked thread waits for, and how strong the evidence is."""

from bisect import bisect_right
from collections import Counter, defaultdict
from functools import cached_property

from msgspec import Struct

from tracetool.analysis.hang.threads import LOCKS, RESULTS, Thread, this_of
from tracetool.analysis.recursion import identity
from tracetool.analysis.roles import name_of
from tracetool.lazy import regex
from tracetool.model import Frame, Owner
from tracetool.symbols.names import is_lambda, scope_of

# An owner that was read; a context or an address; a class; and no more than that it could be so.
PROVEN, SHOWN, RELATED, GUESSED = 4, 3, 2, 1

POINTER = regex(r"=@?(0x[0-9a-f]{5,16})")
LOCKING = regex(r"(?i)lock|acquire|mutex|enter")
OBJECT_BYTES = 4096
# More threads than this with one stack add nothing to the evidence, and would cost quadratic time.
ALIKE = 4
MAX_CANDIDATES = 64


class Hold(Struct):
    thread: Thread
    strength: int
    # The holder's frame that is the evidence.
    frame: int | None = None


class Holders:
    def __init__(self, threads: list[Thread], owners: list[Owner]) -> None:
        self.threads = threads
        self.by_lwp = {it.stack.lwp: it for it in threads if it.stack.lwp}
        self.by_pthread = {it.stack.pthread: it for it in threads if it.stack.pthread}
        self.owners = _match_owners(threads, owners)
        # Owners that were printed for a lock which no frame names.
        placed = set(self.owners.values())
        unplaced = [it.holder for it in owners if it.holder not in placed and not it.waiter]
        self.unplaced = [Hold(self.by_lwp[it], SHOWN) for it in unplaced if it in self.by_lwp]
        self.initialisers: dict[object, list[Hold]] = {}
        self.gil_owner = next((it.holder for it in owners if it.wait == "gil"), None)

    def of(self, waiter: Thread) -> list[Hold]:
        """The candidates with evidence. The waiter may be one of them."""
        if owner := self.owners.get(waiter):
            holder = self.by_lwp.get(owner)
            return [Hold(holder, PROVEN)] if holder else []
        if waiter.state == "gil":
            return self.gil_holders
        if waiter.state == "loader":
            return self.loading
        if waiter.state in ("allocator", "internal"):
            return _interrupted_in_libc(waiter) or self.inside_allocator(waiter)
        if waiter.state in ("guard", "once"):
            key = waiter.lock, waiter.frame and waiter.frame.name
            if key not in self.initialisers:
                self.initialisers[key] = self.initialising(waiter)[:MAX_CANDIDATES]
            return self.initialisers[key]
        if waiter.state in LOCKS and waiter.is_python:
            return self.inside_namesake(waiter)
        if waiter.state in LOCKS:
            return self.inside_object(waiter) + ([] if waiter.symbol else self.unplaced)
        target = self.by_pthread.get(waiter.joins[0] or 0) or self.by_lwp.get(waiter.joins[1] or 0)
        if target:
            return [Hold(target, PROVEN)]
        if any(waiter.joins):
            return []
        related = self.by_class.get(class_of(waiter.frame), [])[: ALIKE * 4]
        others = [it for it in related if it.thread is not waiter]
        return [it for it in others if waiter.state != "join" or not it.thread.has("main")]

    @cached_property
    def samples(self) -> list[Thread]:
        seen: Counter[tuple[object, ...]] = Counter()
        samples = []
        for thread in self.threads:
            key = tuple([frame.name or frame.address for frame in thread.stack.frames])
            seen[key] += 1
            if seen[key] <= ALIKE and thread.state != "idle":
                samples.append(thread)
        return samples

    @cached_property
    def by_class(self) -> dict[str, list[Hold]]:
        index: dict[str, list[Hold]] = defaultdict(list)
        for thread in sorted(self.samples, key=lambda it: not it.is_working):
            for position, frame in enumerate(thread.stack.frames):
                if (scope := class_of(frame)) and len(index[scope]) < MAX_CANDIDATES:
                    index[scope].append(Hold(thread, RELATED, position))
        return dict(index)

    @cached_property
    def by_pointer(self) -> dict[int, list[Hold]]:
        """The frames of the program that have a wanted lock, or its object, as an argument."""
        waiters = [it for it in self.threads if it.state in LOCKS]
        wanted = {address for it in waiters for address in (it.lock, self.object_of(it)) if address}
        spelled = {f"{address:#x}" for address in wanted} | {f"{it:#018x}" for it in wanted}
        index: dict[int, list[Hold]] = defaultdict(list)
        for thread in sorted(self.threads, key=lambda it: not it.is_working):
            frames = thread.stack.frames
            arguments = " ".join([it.args for it in frames if "system" not in it.roles])
            if spelled.isdisjoint(POINTER.findall(arguments)):
                continue
            for position, frame in enumerate(frames):
                if "system" not in frame.roles:
                    for pointer in spelled.intersection(POINTER.findall(frame.args)):
                        if len(holds := index[int(pointer, 16)]) < MAX_CANDIDATES:
                            holds.append(Hold(thread, SHOWN, position))
        return dict(index)

    @cached_property
    def inside_with(self) -> dict[str, list[Hold]]:
        """By a lock's name, the Python frames that stand in a `with` block of it."""
        index = defaultdict(list)
        for thread in self.samples:
            for position, frame in enumerate(thread.stack.frames):
                for lock in frame.held:
                    # A condition's wait has released its own lock.
                    if thread.state != "condition" or f"{lock}.wait" not in (frame.code or ""):
                        index[_last_name(lock)].append(Hold(thread, SHOWN, position))
        return dict(index)

    def inside_namesake(self, waiter: Thread) -> list[Hold]:
        """Two locks may have one name. A thread that waits at the same address holds another."""
        holds = self.inside_with.get(_last_name(waiter.symbol), [])[:MAX_CANDIDATES]
        others = [it for it in holds if not waiter.lock or it.thread.lock != waiter.lock]
        return others or [it for it in holds if it.thread is waiter]

    @cached_property
    def objects(self) -> list[int]:
        frames = [it for thread in self.samples for it in thread.stack.frames]
        return sorted({this_of(it) or 0 for it in frames if "system" not in it.roles})

    def object_of(self, waiter: Thread) -> int | None:
        """The object whose member the lock is."""
        this = this_of(waiter.frame) if waiter.frame else None
        if waiter.lock is None or (this and 0 <= waiter.lock - this < OBJECT_BYTES):
            return this
        if waiter.symbol and "+" not in waiter.symbol:
            return None
        below = bisect_right(self.objects, waiter.lock)
        nearest = self.objects[below - 1] if below else 0
        return nearest if waiter.lock - nearest < OBJECT_BYTES // 8 else None

    def inside_object(self, waiter: Thread) -> list[Hold]:
        owner = self.object_of(waiter)
        holds = [it for key in {owner, waiter.lock} if key for it in self.by_pointer.get(key, [])]
        for hold in self.by_class.get(class_of(waiter.frame), []):
            assert hold.frame is not None
            if not owner or not this_of(hold.thread.stack.frames[hold.frame]):
                holds.append(hold)
        return [hold for hold in holds if self.may_hold(hold, waiter)]

    def may_hold(self, hold: Hold, waiter: Thread) -> bool:
        thread = hold.thread
        assert hold.frame is not None
        frame = thread.stack.frames[hold.frame]
        if thread is waiter:
            # A wrapper has the lock as an argument because it is taking it now.
            name = name_of(frame) or ""
            is_wrapper = not class_of(frame) and bool(LOCKING.search(name))
            is_outer = hold.frame > (thread.site or 0) and not thread.is_relocking
            return is_outer and not is_lambda(name) and not is_wrapper
        if hold.frame < (thread.site or 0):
            return False  # Only a wrapper of its own wait has the lock.
        differs = bool(thread.lock and waiter.lock and thread.lock != waiter.lock)
        if thread.state in ("condition", "idle") and not differs:
            # A condition's wait has released the mutex of its own object.
            return class_of(frame) != class_of(thread.frame) and hold.frame != thread.site
        if thread.state not in LOCKS:
            return True
        if thread.lock and thread.lock == waiter.lock:
            return False
        owner = None if differs else self.object_of(waiter)
        if owner and owner == self.object_of(thread) and not class_of(frame):
            return False  # It queues at the same object, which a caller only passed on.
        return hold.frame != thread.site or (differs and not self.is_at_first_lock(thread))

    def is_at_first_lock(self, thread: Thread) -> bool:
        """Another thread waits further down the same function, so this one holds nothing yet."""
        frame = thread.frame
        return bool(frame and frame.line and frame.line < self.last_lines[frame.name])

    @cached_property
    def last_lines(self) -> dict[str | None, int]:
        lines: dict[str | None, int] = defaultdict(int)
        for thread in self.threads:
            if thread.state in LOCKS and (frame := thread.frame):
                lines[frame.name] = max(lines[frame.name], frame.line or 0)
        return lines

    def initialising(self, waiter: Thread) -> list[Hold]:
        """The thread that runs an initialiser is further into the function that guards it."""
        holds = []
        for thread in self.samples:
            is_waiting = thread.state in ("guard", "once")
            outer = (thread.site or 0) + 1 if is_waiting else 0
            for position, frame in enumerate(thread.stack.frames[outer:], outer):
                same_flag = waiter.lock and f"={waiter.lock:#x}" in frame.args
                same_site = waiter.frame and name_of(frame) and frame.name == waiter.frame.name
                if ("wait-once" in frame.roles and same_flag) or same_site:
                    holds.append(Hold(thread, SHOWN, position))
                    break
        return holds

    @cached_property
    def loading(self) -> list[Hold]:
        found = [(it, loading_frame(it)) for it in self.samples]
        return [Hold(it, SHOWN, frame) for it, frame in found if frame is not None]

    def inside_allocator(self, waiter: Thread) -> list[Hold]:
        if waiter.state != "allocator":
            return []
        running = [it for it in self.samples if it.state == "running"]
        return [Hold(it, SHOWN, at) for it in running if (at := it.find("allocator")) is not None]

    @cached_property
    def gil_holders(self) -> list[Hold]:
        """The holder has no marker: it runs Python, and is in no call that gave the GIL up."""
        if self.gil_owner in self.by_lwp:
            return [Hold(self.by_lwp[self.gil_owner], PROVEN)]
        python = [it for it in self.samples if it.state != "gil" and _may_hold_gil(it)]
        if running := [it for it in python if it.state == "running"]:
            return [Hold(it, SHOWN) for it in running]
        # A sleep or a wait for input in native code is mostly made without the GIL.
        blocked = [it for it in python if it.state in LOCKS + RESULTS]
        blocked = blocked or [it for it in python if it.is_blocked]
        sleeping = [it for it in python if it.is_working]
        strength = GUESSED if sleeping and blocked else SHOWN
        return [Hold(it, strength, it.site) for it in blocked or python]


def _last_name(lock: str | None) -> str:
    """`self.lock` in one frame is `store.lock` in another."""
    return (lock or "").rpartition(".")[2]


def _may_hold_gil(thread: Thread) -> bool:
    evaluation = thread.find("evaluation")
    if evaluation is None:
        return thread.has("python-exit")
    inner = thread.stack.frames[:evaluation]
    if any("gil-released" in frame.roles for frame in inner):
        return False
    is_native = thread.site is not None and thread.site < evaluation
    return is_native or thread.state in ("running", *LOCKS)


def loading_frame(thread: Thread) -> int | None:
    """The `dlopen` or `dlclose` that is running a library's code in this thread."""
    if thread.site is None:
        return None
    return thread.find("loading", thread.site)


def _interrupted_in_libc(waiter: Thread) -> list[Hold]:
    """libc's locks record no owner, but a signal that interrupts libc may find one held."""
    signal = waiter.find("signal-frame")
    if signal is None:
        return []
    for position, frame in enumerate(waiter.stack.frames[signal + 1 :], signal + 1):
        if "system" not in frame.roles:
            break
        if "allocator" in frame.roles and waiter.state == "allocator":
            return [Hold(waiter, SHOWN, position)]
        if any(identity(frame) == identity(it) for it in waiter.stack.frames[1:signal]):
            return [Hold(waiter, SHOWN, position)]
    return []


def class_of(frame: Frame | None) -> str:
    """The class of a method of the program. A namespace is none, as far as names tell."""
    if not frame or "system" in frame.roles:
        return ""
    name = name_of(frame) or ""
    scope = scope_of(name)
    last = scope.rpartition("::")[2]
    is_class = last != last.lower() or "~" in name or frame.args.startswith("this=")
    return scope if is_class else ""


def _match_owners(threads: list[Thread], owners: list[Owner]) -> dict[Thread, int]:
    """The LWP that holds each waiter's lock, where a debugger read it."""
    if not owners:
        return {}
    by_lwp = {it.stack.lwp: it for it in threads if it.stack.lwp}
    for owner in owners:
        waiter = by_lwp.get(owner.waiter or 0)
        if waiter and owner.address:
            # The kernel's word is better than the frames', which may have no names.
            named = waiter.state in LOCKS and owner.wait != "gil"
            state = "internal" if owner.wait == "stream" else owner.wait
            if not named and state in (*LOCKS, "gil", "join"):
                waiter.state = state
            waiter.lock = owner.address
    waiters = [it for it in threads if it.state in (*LOCKS, "join", "gil")]
    locks = {it.lock for it in waiters if it.state in LOCKS}
    by_waiter = {it.waiter: it.holder for it in owners if it.waiter}
    by_address = {it.address: it.holder for it in owners if it.address}
    by_symbol = {it.symbol.rpartition("::")[2]: it.holder for it in owners if it.symbol}
    # A name that the user typed may be an argument's, and no lock's own.
    is_named = any(it.symbol for it in waiters)
    unplaced = [
        it.holder for it in owners if not (it.waiter or it.address or (it.symbol and is_named))
    ]
    found = {}
    for it in waiters:
        symbol = (it.symbol or "").partition("+")[0].rpartition("::")[2]
        holder = by_address.get(it.lock or 0) or by_symbol.get(symbol)
        holder = holder or by_waiter.get(it.stack.lwp or 0)
        if not holder and len(unplaced) == len(locks) == 1 and it.state in LOCKS:
            holder = unplaced[0]
        if holder:
            found[it] = holder
    return found
