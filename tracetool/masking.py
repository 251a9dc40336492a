"""Masks the secrets in every text that an object holds, whatever its fields are called."""

from collections.abc import Callable, Iterable
from enum import Enum
from functools import cache
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, force_setattr

from tracetool.credentials import masked_texts


def mask_in_place(root: object) -> None:
    """Objects keep their identity, so what refers to them still does."""
    holders, texts = _contents(root)
    if masks := masked_texts(texts):
        # Dictionaries and sets come last, since masking changes the hash of their keys.
        for holder in sorted(holders, key=lambda holder: isinstance(holder, dict | set)):
            _replace_members(holder, masks)


def _contents(root: object) -> tuple[list[object], set[str]]:
    """Every object and every text that the root leads to. Waits form cycles and long chains."""
    holders: dict[int, object] = {}
    texts: set[str] = set()
    pending: list[Iterable[Any]] = [[root]]
    while pending:
        for value in filter(None, pending.pop()):
            kind: type = type(value)
            if kind is str:
                texts.add(value)
            elif (readers := _readers_of(kind)) and id(value) not in holders:
                holders[id(value)] = value
                for read in readers:
                    pending.append(read(value))
    return list(holders.values()), texts


@cache
def _readers_of(kind: type) -> list[Callable[[Any], Iterable[object]]]:
    """The functions that give what an object of this type holds."""
    readers: list[Callable[[Any], Iterable[object]]] = []
    if issubclass(kind, Struct):
        readers.append(astuple)
    elif issubclass(kind, list | tuple | set | frozenset | dict):
        readers.append(iter)
    if issubclass(kind, dict):
        readers.append(dict.values)
    is_own = kind.__module__.startswith("tracetool.") and not issubclass(kind, Enum)
    if is_own and kind.__dictoffset__:
        readers.append(lambda holder: [vars(holder)])
    return readers


def _replace_members(holder: object, masks: dict[str, str]) -> None:
    if isinstance(holder, Struct):
        for name, value in zip(holder.__struct_fields__, astuple(holder), strict=True):
            force_setattr(holder, name, _replaced(value, masks))
    elif isinstance(holder, list):
        holder[:] = [_replaced(value, masks) for value in holder]
    elif isinstance(holder, dict):
        items = [_replaced(item, masks) for item in holder.items()]
        holder.clear()
        dict.update(holder, items)
    elif isinstance(holder, set):
        values = [_replaced(value, masks) for value in holder]
        holder.clear()
        holder.update(values)


def _replaced(value: Any, masks: dict[str, str]) -> Any:
    """A text's mask, or a copy of a container that cannot be changed in place."""
    if type(value) is str:
        return masks.get(value, value)
    if isinstance(value, tuple | frozenset):
        # A named tuple's own constructor would want each member as an argument.
        build = getattr(value, "_make", type(value))
        return build(_replaced(member, masks) for member in value)
    return value
