"""What a log says of the frames in one module, which a binary is then checked against."""

from typing import Literal

from msgspec import Struct

from tracetool.lazy import regex
from tracetool.model import Frame, Stack
from tracetool.symbols import PAGE
from tracetool.symbols.names import bare_name

# Executables that are not position-independent lie below this, and nothing else does.
FIXED_BELOW = 1 << 32

# return: the address follows a call. stopped: the thread stood in the byte before it.
# either: a signal may have interrupted it, and then no call precedes it.
AddressKind = Literal["return", "stopped", "either"]

C_LIBRARY = regex(r"(?:^|/)(?:libc[.-]|libpthread[.-]|ld-musl|linux-vdso)[^/]*$")
TRAMPOLINES = ("__restore_rt", "__kernel_rt_sigreturn", "__sigaction", "<signal handler called>")

# A stack, and a frame's position in it.
Place = tuple[Stack, int]


class LoggedFrame(Struct, frozen=True):
    """One frame. It is equal in all the processes that ran the same code."""

    kind: AddressKind
    module_offset: int | None
    address: int | None
    name: str | None
    symbol_offset: int | None
    not_exported: bool
    # What it called: the name printed for that frame, and its position if it is in this module too.
    callee_name: str | None
    callee: int | None


def can_be_placed(frame: Frame) -> bool:
    """Whether the frame says where in its module it is, as gdb's `?? () from lib.so` does not."""
    if frame.module_offset is not None:
        return True
    if frame.address is None:
        return False
    return (
        frame.symbol_offset is not None if frame.function else int(frame.address, 16) < FIXED_BELOW
    )


def logged_frames(places: list[Place]) -> tuple[LoggedFrame, ...]:
    """The places are one module's, in the order of their stacks."""
    frames = [stack.frames[position] for stack, position in places]
    addresses = [int(frame.address, 16) if frame.address else None for frame in frames]
    # Taking out what address randomization added lets a thousand ranks share one look-up.
    lowest = min((address for address in addresses if address is not None), default=0)
    slide = lowest - lowest % PAGE if lowest >= FIXED_BELOW else 0
    logged = []
    for number, (stack, position) in enumerate(places):
        frame, address = frames[number], addresses[number]
        inner = stack.frames[position - 1] if position else None
        kind = _kind(stack, inner)
        # A sanitizer prints addresses less one. Its parser has put that right in the offset.
        less_one = stack.format.steps_back
        step = int(kind == "stopped" and not less_one)
        logged.append(
            LoggedFrame(
                kind,
                None if frame.module_offset is None else frame.module_offset + step,
                None if address is None else address + step + less_one - slide,
                frame.function and bare_name(frame.function),
                None if frame.symbol_offset is None else frame.symbol_offset + step,
                frame.function is None and stack.format.names_only_exports,
                bare_name(inner.function) if inner and inner.function else None,
                number - 1 if number and frames[number - 1] is inner else None,
            )
        )
    return tuple(logged)


def _kind(stack: Stack, inner: Frame | None) -> AddressKind:
    if inner is None:
        if stack.format.is_debugger or stack.format.steps_back:
            return "stopped"
        return "return" if stack.format.starts_in_constructor else "either"
    if inner.function is None:
        return "either" if not inner.module or C_LIBRARY.search(inner.module) else "return"
    return "either" if inner.function in TRAMPOLINES else "return"
