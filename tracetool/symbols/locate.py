"""Where a module, and its separate debug file, may be on this machine."""

import os
import stat
from collections import deque
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from tracetool.lazy import regex
from tracetool.symbols.names import base_name

MAX_ENTRIES = 200_000
ELF_HEADER_SIZE = 64
SYSTEM_DEBUG = Path("/usr/lib/debug")

# Frames of the runtime are folded whatever their names, and these files are on every machine,
# mostly as another build. Reading them would slow down every log for nothing.
RUNTIME = regex(
    r"(?:lib(?:c|m|dl|rt|pthread|stdc\+\+|c\+\+|c\+\+abi|gcc_s|ffi|gomp|[atl]san|ubsan)"
    r"|ld|ld-linux[\w-]*|ld-musl\w*|linux-vdso)(?:-[\w.]+)?\.so[.\d]*"
    r"|(?:lib)?python[\d.]*[dmt]?(?:\.so[.\d]*)?|pt_\w+"
)
NOT_ELF = (".dll", ".exe", ".pyd", ".dylib")


def is_expected(module: str) -> bool:
    """Whether it is worth looking for outside the folders, and worth a word if it is missing."""
    return not RUNTIME.fullmatch(base_name(module)) and not module.lower().endswith(NOT_ELF)


class Locator:
    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = list(folders)

    def binaries(self, module: str) -> list[Path]:
        """The printed path, then the files of that base name under the folders."""
        # Two leading slashes would reach for the network on Windows.
        local = is_expected(module) and not module.replace("\\", "/").startswith("//")
        return _regular_files([module] * local + self._index.get(base_name(module), []))

    def debug_files(self, binary: Path, build_id: str, link: str) -> list[Path]:
        """The places that gdb tries, and the folders, where an unstripped copy serves too."""
        paths: list[str | Path] = []
        if build_id:
            by_id = f".build-id/{build_id[:2]}/{build_id[2:]}.debug"
            paths += [folder / by_id for folder in (*self._folders, SYSTEM_DEBUG)]
        if link := base_name(link):
            home = Path(os.path.realpath(binary)).parent
            paths += [home / link, home / ".debug" / link, SYSTEM_DEBUG / f"./{home}" / link]
        for name in (link, binary.name + ".debug", binary.name):
            paths += self._index.get(name, [])
        return _regular_files(paths)

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        """Paths by base name, the shallowest first."""
        index: dict[str, list[str]] = {}
        pending = deque(map(str, self._folders))
        seen = 0
        while pending and seen < MAX_ENTRIES:
            try:
                entries = sorted(os.scandir(pending.popleft()), key=lambda entry: entry.name)
            except OSError:
                continue
            seen += len(entries)
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    index.setdefault(entry.name, []).append(entry.path)
        return index


def _regular_files(paths: Iterable[str | Path]) -> list[Path]:
    """To open a FIFO blocks and a device can act on it. Files of /proc have no size."""
    files: dict[tuple[int, int], Path] = {}
    for path in paths:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            continue
        if stat.S_ISREG(status.st_mode) and status.st_size >= ELF_HEADER_SIZE:
            files.setdefault((status.st_dev, status.st_ino), Path(path))
    return list(files.values())
