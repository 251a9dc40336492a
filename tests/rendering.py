"""Runs the command for a report, and writes the logs that every format is tried on."""

import gzip
import json
import re
from pathlib import Path
from typing import Any

from reading import LOGS, ROOT, call

PROGRAMS = ROOT / "fixtures" / "programs"
CRASH = LOGS / "crashes" / "null_this.live.log"
DEADLOCK = LOGS / "hangs" / "cycle_owners.debug.log"
HEALTHY = LOGS / "hangs" / "healthy_idle_pool.debug.log"
RANKS = LOGS / "torch" / "torchrun_raise.log"
WARNING = LOGS / "written" / "c10_warning_trace.log"

MARKUP = (
    "bad <script>alert(1)</script> <img src=x> </details> @octocat #14 GH-15 __init__ a|b "
    "[text](1) https://example.com www.example.com {0} ``` ]]> 100%0A ##[error]x ##vso[task.y]"
)
SECRET = "hunter2"


def run(*arguments: object, cwd: Path = ROOT, **variables: object) -> str:
    """Standard output, with none of the variables of the CI job that may be running the tests."""
    environment = {key: str(value) for key, value in variables.items()}
    done = call("parse", *arguments, cwd=cwd, env=environment)
    assert done.returncode == 0 and not done.stderr, done.stderr.decode()
    return done.stdout.decode()


def primary(log: Path) -> dict[str, Any]:
    report = json.loads(run(log, "--format", "json"))
    incident: dict[str, Any] = report["incidents"][report["primary"]]
    return incident


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def known_file(folder: Path, log: Path) -> Path:
    return write(folder / "known.txt", primary(log)["fingerprint"] + "\n")


def traceback(message: str, function: str = "load", file: str = "app/io.py") -> str:
    frame = f'  File "{file}", line 2, in {function}\n    step()\n'
    return f"Traceback (most recent call last):\n{frame}ValueError: {message}\n"


def word(number: int) -> str:
    """A name with no digits, which a fingerprint might take for a variable part."""
    return "step_" + "".join(chr(ord("g") + int(digit)) for digit in str(number))


def clean_log(folder: Path) -> Path:
    return write(folder / "clean.log", "All 12 tests passed.\n")


def cut_log(folder: Path) -> Path:
    """A compressed log whose end is missing, which earns a note."""
    path = folder / "cut.log.gz"
    path.write_bytes(gzip.compress(CRASH.read_bytes() + b"filler\n" * 50_000)[:-20])
    return path


def note_of(log: Path) -> str:
    (note,) = json.loads(run(log, "--format", "json"))["notes"]
    return str(note)


def markup_log(folder: Path) -> Path:
    """Markup, commands and control characters in a message, a function and a file's name."""
    message = f"{MARKUP} \x1b]0;title\x07\x01\u202e\uffff [[ATTACHMENT|a]]"
    first = traceback(message, "<b>run</b>", "a,b/<i>#1 %.py")
    second = (
        "terminate called after throwing an instance of 'c10::Error'\n"
        f"  what():  worse {message[4:]}\n::error::forged\n````\n# </details>\n"
        "Exception raised from other at io.cc:13 (most recent call first):\n"
        "frame #0: app::other() + 0x57 (0x7f0000001057 in libapp.so)\n"
    )
    return write(folder / "@a #1 <u>.log", first + second)


def secret_log(folder: Path) -> Path:
    """The secret is an argument and a local, in frames that are shown and that are folded."""
    return write(
        folder / "secret.log",
        "Program received signal SIGSEGV, Segmentation fault.\n(gdb) bt full\n"
        f'#0  0x0000555555555171 in login (password=0x5555 "{SECRET}") at auth.cc:7\n'
        f'        token = "{SECRET}"\n'
        "#1  0x0000555555555191 in main () at auth.cc:12\n"
        f'#2  0x00007ffff7c29d90 in __libc_start_main (argv=0x7fff "{SECRET}") at start.c:3\n'
        "#3  0x0000555555555085 in _start ()\n",
    )


def many_failures(folder: Path, count: int) -> Path:
    return write(folder / "many.log", "\n".join(traceback("bad", word(n)) for n in range(count)))


def deep_log(folder: Path, depth: int, period: int = 2) -> Path:
    frames = "".join(
        f"#{n}  0x0000555555555171 in tree::{word(n % period)}_é (n={n}) at tree.cc:7\n"
        for n in range(depth)
    )
    header = "Program received signal SIGSEGV, Segmentation fault.\n(gdb) bt\n"
    return write(folder / "deep.log", header + frames)


def assert_inert(text: str) -> None:
    """Nothing in it acts on a terminal or a CI runner."""
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", text)
    assert not re.search(r"(?m)^\s*::|##(vso)?\[", text)
