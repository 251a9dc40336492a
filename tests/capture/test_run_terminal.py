"""On a terminal, the command gets one."""

import contextlib
import fcntl
import os
import select
import shlex
import shutil
import termios
from collections.abc import Iterator

import pytest
from capturing import PATIENCE, TRACETOOL, needs_linux, python, started, until

from tracetool.capture.dump import procfs

pytestmark = needs_linux

RUN = [*TRACETOOL, "run", "--"]


class Screen:
    def __init__(self, master: int) -> None:
        self.master = master
        self.unread = b""

    def type(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def expect(self, text: str) -> str:
        """Return what is shown before the text."""
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], PATIENCE)[0], self.unread
            self.unread += os.read(self.master, 4096)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()


@contextlib.contextmanager
def terminal(command: list[str]) -> Iterator[Screen]:
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, (30, 100))
    inherited = {
        name: os.environ[name] for name in ("PATH", "PYTHONPYCACHEPREFIX") if name in os.environ
    }
    options = {
        **dict.fromkeys(("stdin", "stdout", "stderr"), slave),
        "env": {**inherited, "TERM": "xterm", "PS1": "shell> ", "HISTFILE": ""},
        "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    }
    try:
        with started(["sh", "-c", '"$@"; echo status $?; cat', "sh", *command], **options):
            yield Screen(master)
    finally:
        os.close(master)
        os.close(slave)


def test_all_three_streams_are_terminals_and_bytes_are_unchanged():
    code = "import os; print([os.isatty(n) for n in range(3)], input('name? '), end='\\n\\n')"
    with terminal([*RUN, *python(code)]) as screen:
        screen.expect("name? ")
        screen.type("you\n")
        assert screen.expect("status 0") == "you\r\n[True, True, True] you\r\n\r\n"


def test_a_redirected_stream_is_no_terminal():
    code = "import os; print(os.isatty(1), os.isatty(2))"
    with terminal(["sh", "-c", '"$@" | cat', "sh", *RUN, *python(code)]) as screen:
        assert screen.expect("status 0") == "False True\r\n"


def test_the_size_follows_the_window():
    code = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
while True:
    print(*os.get_terminal_size())
    signal.sigwait([signal.SIGWINCH])
"""
    with terminal([*RUN, *python(code)]) as screen:
        screen.expect("100 30")
        termios.tcsetwinsize(screen.master, (50, 132))
        screen.expect("132 50")


def test_modes_set_on_the_output_apply_to_the_keyboard_and_are_undone():
    code = "import os, tty; tty.setcbreak(1); print('press'); print('got', os.read(0, 1))"
    with terminal([*RUN, *python(code)]) as screen:
        screen.expect("press\r\n")
        screen.type("x")
        assert screen.expect("status 0") == "got b'x'\r\n"
        assert termios.tcgetattr(screen.master)[3] & termios.ICANON


@pytest.mark.parametrize(
    ("limit", "ending", "status"),
    [([], "kill -KILL $$", 137), (["--idle", "0.2"], "exec sleep 3600", 124)],
)
def test_a_killed_command_does_not_leave_the_terminal_raw(limit, ending, status):
    command = ["sh", "-c", f"stty -icanon -echo; {ending}"]
    with terminal([*TRACETOOL, "run", *limit, *command]) as screen:
        screen.expect(f"status {status}")
        cooked = termios.ICANON | termios.ECHO
        assert termios.tcgetattr(screen.master)[3] & cooked == cooked


def test_a_pager_that_reads_keys_from_standard_error_gets_them():
    code = "import os, tty; tty.setcbreak(2); print('more'); print('got', os.read(2, 1))"
    with terminal([*RUN, *python(code)]) as screen:
        screen.expect("more\r\n")
        screen.type("q")
        assert screen.expect("status 0") == "got b'q'\r\n"


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_job_control_and_ctrl_c():
    code = """
import os, signal
signal.signal(signal.SIGINT, signal.SIG_DFL)
print('pid' + ':', os.getpid())
while True: print(input('say' + ': ').upper())
"""
    with terminal(["bash", "--norc", "--noediting", "-i"]) as screen:
        screen.expect("shell> ")
        screen.type(shlex.join([*RUN, *python(code)]) + "\n")
        screen.expect("pid: ")
        pid = int(screen.expect("say: "))
        job = os.tcgetpgrp(screen.master)
        screen.type("\x1a")
        screen.expect("Stopped")
        screen.expect("shell> ")
        # The shell waits only for its own child. Until the command stops too, it can take a line.
        until(lambda: procfs.states(pid)[pid] == "T")
        screen.type("fg\n")
        until(lambda: os.tcgetpgrp(screen.master) == job and procfs.states(pid)[pid] != "T")
        screen.type("back\n")
        screen.expect("BACK")
        screen.type("\x03")
        until(lambda: os.tcgetpgrp(screen.master) != job)
        screen.type("echo ended $?; exit\n")
        assert "Traceback" not in screen.expect("ended 130")


def test_repeat_shows_its_progress_on_one_line():
    with terminal([*TRACETOOL, "run", "--repeat", "2", "true"]) as screen:
        assert screen.expect("status 0").splitlines() == [
            "tracetool: run 1 of 2",
            "\x1b[F\x1b[Ktracetool: run 2 of 2",
            "tracetool: all 2 runs passed",
        ]
