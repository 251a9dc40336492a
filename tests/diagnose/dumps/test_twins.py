"""Threads with equal frames are looked at once, and each keeps what its own values say."""

import pytest
from click.testing import CliRunner
from dumps import FUTEX, HANDLER, SLEEP, A, B, crossing, dump, joining, libc, main, method, worker
from rendering import write
from scanning import without_shortcuts

from tracetool.cli import main as tracetool


def waiting(address):
    wait = f"pthread_cond_wait (cond=0x1, mutex={address + 8:#x}) at ./nptl/wait.c:9"
    return worker(wait, method("Inbox::get", address), method("Cell::give", address))


def loading(library):
    return worker(SLEEP, "setup", f'dlopen (file=0x1 "{library}", mode=1) at ./dlfcn/dlopen.c:8')


def at_lock(symbol):
    return worker(f"pthread_mutex_lock (mutex=0x7f0100 <{symbol}>) at ./nptl/lock.c:93", "work")


def handling(signal):
    return worker(SLEEP, f"on_signal (sig={signal}) at app.cc:3", HANDLER, "work")


DUMPS = {
    "locks": [worker(crossing(A, B)), worker(crossing(B, A))] * 2,
    "conditions": [worker(crossing(A, B)), waiting(A), waiting(A), waiting(B), waiting(0)],
    "joins": [worker(joining(number), "stop") for number in (3, 4, 2)],
    "libraries": [loading("liba.so"), loading("libb.so"), loading("libc2.so")],
    "the loader's lock": [at_lock("table"), at_lock("table"), at_lock("_rtld_global+2312")],
    "signals": [handling(10), handling(10), handling(11)],
}


@pytest.mark.parametrize("options", ["", "--full", "--format=json", "--format=html"])
@pytest.mark.parametrize("threads", DUMPS.values(), ids=DUMPS)
def test_twins_change_no_report(threads, options, tmp_path):
    log = write(tmp_path / "dump.log", dump(main(FUTEX, libc("pthread_join")), *threads))
    arguments = ["parse", str(log), *options.split()]
    with without_shortcuts():
        expected = CliRunner().invoke(tracetool, arguments)
    assert expected.exit_code == 0
    assert CliRunner().invoke(tracetool, arguments).output == expected.output
