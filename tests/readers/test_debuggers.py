"""The stacks of lldb, eu-stack, systemd-coredump and pt-pmp."""

import pytest
from layouts import TRACEBACK, frames_of, log_of, names_of, offsets_of, trace_of
from reading import culprit, incident_of, report_of, rules

STOP = "* thread #1, name = 'app', stop reason = signal SIGSEGV: invalid address"


def lldb(*calls, heading=STOP):
    frames = (
        f"    frame #{at}: 0x000055555555{at}ff6 app`{call}\n" for at, call in enumerate(calls)
    )
    return f"{heading}\n{''.join(frames)}"


def test_lldbs_fault_address_shows_a_null_pointer():
    log = lldb("area + 4", "main + 9", heading=f"{STOP} (fault address: 0x8)")
    assert [rule for rule, _ in rules(incident_of(log))] == ["null-dereference"]


@pytest.mark.parametrize(
    ("call", "function"),
    [
        ('geo::area(side=3, unit="cm") at geo.cc:8:3', "geo::area"),
        ("geo::Area::operator(this=0x00007ffe1234)(int) at geo.cc:8:3", "geo::Area::operator()"),
    ],
)
def test_lldbs_values_are_no_part_of_the_function(call, function):
    assert frames_of(lldb(call, "main + 9"), "function") == [function, "main"]


def test_lldbs_last_frame_counts_where_it_is_cut_short():
    assert frames_of(lldb("area + 4", "run + 9") + "    frame #2:\n", "index") == [0, 1, 2]


@pytest.mark.parametrize("between", ["(lldb) run\n", TRACEBACK], ids=["a new run", "a traceback"])
def test_two_stops_of_lldb_are_two_crashes(between):
    found = names_of(lldb("area + 4", "main + 9") + between + lldb("side + 4", "main + 9"))
    assert (found[0], found[-1]) == ([["area", "main"]], [["side", "main"]])


def test_lldbs_one_frame_of_a_stop_is_the_stack_if_there_is_no_other():
    assert names_of("Process 71 stopped\n" + lldb("area + 4")) == [[["area"]]]


SYSTEMD = """
Process 4242 (app) of user 1000 dumped core.

Module libc.so.6 from deb glibc-2.36.amd64
Stack trace of thread 4243:
#0  0x000055d0c1a01139 decode (app + 0x1139)
#1  0x000055d0c1a01250 n/a (app + 0x1250)
#2  0x00007fb31d2a81f5 n/a (n/a + 0x0)

Stack trace of thread 4242:
#0  0x00007fb31d327e26 epoll_wait (libc.so.6 + 0x108e26)
#1  0x000055d0c1a01400 main (app + 0x1400)
"""


def test_systemds_first_thread_is_the_one_that_crashed():
    incident = incident_of(SYSTEMD)
    assert [stack.thread for stack in incident.stacks] == ["4243", "4242"]
    assert (incident.kind, culprit(incident).name) == ("signal", "decode")
    read = trace_of(SYSTEMD)
    assert [(stack.lwp, stack.purpose) for stack in read.stacks] == [
        (4243, "failed"),
        (4242, "thread"),
    ]


def test_what_systemd_does_not_know_stays_unknown():
    assert frames_of(SYSTEMD, "function", "module") == [
        ("decode", "app"),
        (None, "app"),
        (None, None),
    ]
    assert offsets_of(SYSTEMD) == [(None, 0x1139), (None, 0x1250), (None, None)]


def test_coredumpctl_names_the_signal_above_the_stacks():
    head = "Signal: 11 (SEGV)\nCommand Line: ./app\nExecutable: /opt/app\nHostname: node1\n"
    (incident,) = report_of(log_of(head, "Message: " + SYSTEMD.lstrip())).incidents
    assert (incident.error.signal, len(incident.stacks)) == ("SIGSEGV", 2)


def test_a_signals_number_alone_is_no_core():
    assert report_of("Signal: 15 (TERM)\nCommand Line: ./app\n").incidents == []


def test_systemds_two_entries_on_one_process_are_one_crash():
    died = (
        "Process 4242 (app) of user 1000 terminated abnormally with signal 11/SEGV, processing..."
    )
    lines = [(77, died), *((78, line) for line in SYSTEMD.splitlines() if line)]
    log = "".join(f"Mar 05 10:30:16 node1 systemd-coredump[{pid}]: {text}\n" for pid, text in lines)
    (incident,) = report_of(log).incidents
    assert (incident.error.signal, culprit(incident).name) == ("SIGSEGV", "decode")


EU_STACK = """
PID 4242 - process
TID 4242:
#0  0x00007f00a7aa960c     read - libc.so.6
    ../sysdeps/unix/read.c:26:10
eu-stack: cannot read a module's debug file
#1  0x000055d0c1a01400 - 1 main - app
    /src/main.c:9:3
TID 4243:
#0  0x00007f00a7aa9700     poll - libc.so.6
"""


def test_eu_stack_gives_each_frames_source_below_it():
    places = [("read", "../sysdeps/unix/read.c", 26), ("main", "/src/main.c", 9)]
    assert frames_of(EU_STACK, "name", "file", "line") == places


def test_eu_stacks_frames_count_without_their_heading():
    log = "#0  0x00007f00a7aa960c read\n#1  0x000055d0c1a01400 main\n"
    (stack,) = incident_of(log).stacks
    assert (stack.format, len(stack.frames)) == ("eu-stack", 2)


def test_a_thread_far_below_is_of_another_dump():
    head, tail = EU_STACK.split("TID 4243")
    assert len(report_of(head + "serving a request\n" * 60 + "TID 4243" + tail).incidents) == 2


def test_a_dump_of_eu_stack_ends_at_another_trace():
    log = log_of(EU_STACK, TRACEBACK, "tracetool: forked without exec\n")
    assert not trace_of(log).facts.forked


def test_pt_pmp_counts_the_threads_of_each_stack():
    log = log_of("""
        7 __lll_lock_wait(libpthread.so.0),??(libdb.so.1),lock(pool.cc:9),start_thread,clone
        1 poll(libc.so.6),serve(net.cc:40),main(main.cc:4)
    """)
    assert frames_of(log, "function", "module", "line")[1:3] == [
        (None, "libdb.so.1", None),
        ("lock", None, 9),
    ]
    assert [stack.label for stack in trace_of(log).stacks] == ["7 threads", None]


def lldb_step(index, name):
    return (
        f"    frame #{index}: 0x0000555555557ff6 app`{name} at geo.cc:8:3\n"
        "   7   \t{\n-> 8   \t  return f();\n   9   \t}\n"
    )


GDB_STOP = "Program received signal SIGSEGV, Segmentation fault.\n"
SOURCE = "8\t  return f();\n"
GDB_AREA = f"{GDB_STOP}0x0000555555555131 in area (s=0x5555) at geo.cc:8\n{SOURCE}"
GDB_UP = f"(gdb) up\n#1  0x0000555555555161 in run () at geo.cc:8\n{SOURCE}"
LLDB_AREA = f"{STOP}\n{lldb_step(0, 'area')}"
LLDB_UP = f"(lldb) up\n{lldb_step(1, 'run')}"
WALKS = {
    "gdb's stop": (GDB_AREA, ["area"]),
    "with no address": (f"{GDB_STOP}area (s=0x5555) at geo.cc:8\n{SOURCE}", ["area"]),
    "gdb's up": (GDB_AREA + GDB_UP, ["area", "run"]),
    "gdb's up in another thread": (
        f"{GDB_AREA}(gdb) thread 2\n[Switching to thread 2 (Thread 0x7f00 (LWP 8))]\n{GDB_UP}",
        ["area"],
    ),
    "lldb's stop": (LLDB_AREA + "(lldb) p side\n", ["area"]),
    "lldb's up": (LLDB_AREA + LLDB_UP, ["area", "run"]),
    "up, down and up": (
        f"{LLDB_AREA}{LLDB_UP}(lldb) down\n{lldb_step(0, 'area')}{LLDB_UP}",
        ["area", "run"],
    ),
    "lldb's up in another thread": (
        f"{LLDB_AREA}(lldb) t 2\n* thread #2, name = 'io'\n{lldb_step(0, 'idle')}{LLDB_UP}",
        ["area"],
    ),
    "a backtrace after them": (
        f"{LLDB_AREA}{LLDB_UP}(lldb) bt\n{lldb('area + 4', 'run + 4', 'main + 9')}",
        ["area", "run", "main"],
    ),
}


@pytest.mark.parametrize(("log", "names"), WALKS.values(), ids=WALKS)
def test_the_frames_of_a_stop_and_of_each_up_stand_in_for_a_backtrace(log, names):
    incident = incident_of(log)
    assert [[frame.name for frame in stack.frames] for stack in incident.stacks] == [names]
    assert culprit(incident).name == "area"


def test_the_one_frame_of_an_abort_is_no_stack():
    stop = "Program received signal SIGABRT, Aborted.\n"
    assert not incident_of(f"{stop}0x00007f0000000100 in raise () from /lib/libc.so.6\n").stacks
