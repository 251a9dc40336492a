"""Bytes to text: UTF-8, or what a byte-order mark says."""

import codecs
import os
from collections.abc import Iterator
from itertools import chain

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def decode(data: bytes, errors: str = "replace") -> str:
    return data.decode("utf-16" if data.startswith(UTF16_MARKS) else "utf-8-sig", errors)


def read_text(path: str | os.PathLike[str], errors: str = "replace") -> str:
    with open(path, "rb") as file:
        return decode(file.read(), errors)


def as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The same text in UTF-8. A large log is scanned as bytes, and most of it is never decoded."""
    if not (head := next(chunks, b"")).startswith(UTF16_MARKS):
        return chain([head] if head else [], chunks)
    return map(str.encode, codecs.iterdecode(chain([head], chunks), "utf-16", "replace"))
