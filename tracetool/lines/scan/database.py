"""Keeps the compiled cues between runs, since compiling takes as long as scanning 100 MB.

The file lies beside the bytecode and follows its rules: whoever can write it could change the code
too, and where it cannot be written each run compiles anew.
"""

import os
import sys
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

import hyperscan

PATH = Path(cache_from_source(__file__)).with_name("cues.hyperscan")


def database_of(patterns: list[bytes]) -> hyperscan.Database:
    # Machines with other processors may share the package's folder.
    source = repr((_compile([b"cue"]).info(), patterns)).encode()
    with suppress(OSError, hyperscan.error):
        saved_source, _, saved = PATH.read_bytes().partition(b"\n")
        if saved_source == source:
            return hyperscan.loadb(saved, hyperscan.HS_MODE_BLOCK)
    database = _compile(patterns)
    if not sys.dont_write_bytecode:
        with suppress(OSError):
            partial = PATH.with_suffix(f".{os.urandom(8).hex()}")
            partial.write_bytes(source + b"\n" + hyperscan.dumpb(database))
            partial.replace(PATH)
    return database


def _compile(patterns: list[bytes]) -> hyperscan.Database:
    # Matches of one id that end together are reported once. One id for all is slow to compile.
    ids = [0 if pattern.endswith(rb"\n") else at for at, pattern in enumerate(patterns, 1)]
    database = hyperscan.Database()
    database.compile(patterns, ids=ids, flags=hyperscan.HS_FLAG_MULTILINE)
    return database
