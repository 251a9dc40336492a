"""The traces of glog, Open MPI, UCX, backward-cpp and `backtrace_symbols`."""

import pytest
from layouts import TRACEBACK, frames_of, names_of, offsets_of, trace_of
from reading import culprit, incident_of, primary, report_of


def glog_signal(signal="SIGSEGV", sender=8, pid=41):
    received = f"received by PID {pid} (TID 0x7f10) from PID {sender}"
    return f"*** {signal} (@{sender:#x}) {received}; stack trace: ***\n"


def glog_frames(*calls):
    return "".join(f"    @     0x55d0c1a0113{at} {call}\n" for at, call in enumerate(calls))


@pytest.mark.parametrize(
    ("printed", "parts"),
    [
        ("solve() at solver.cc:12", ("solve()", None, "solver.cc", 12)),
        ("solve() at ??:?", ("solve()", None, None, None)),
        (
            "solve()\n                       /src/solver.cc:12",
            ("solve()", None, "/src/solver.cc", 12),
        ),
        ("(/opt/app/libsolver.so+0x1139)", (None, "/opt/app/libsolver.so", None, None)),
        ("(/opt/app/solver+0x1139)", (None, "/opt/app/solver", None, None)),
    ],
)
def test_a_frame_of_glog(printed, parts):
    log = glog_signal() + glog_frames(printed, "main")
    assert frames_of(log, "function", "module", "file", "line")[0] == parts


def test_glogs_offset_in_a_module_is_one_before_the_return_address():
    assert offsets_of(glog_frames("(/opt/app/solver+0x1139)", "main"))[0] == (None, 0x113A)


def test_glogs_next_dump_begins_at_its_program_counter():
    log = "".join(
        f"PC: @     0x55d0c1a01139 {name}()\n{glog_signal(pid=pid)}{glog_frames(name, 'main')}"
        for name, pid in (("solve", 41), ("check", 42))
    )
    assert names_of(log) == [[["solve", "solve", "main"]], [["check", "check", "main"]]]


def test_glogs_first_line_does_not_take_a_signal_from_below_another_trace():
    log = "*** Aborted at 1700000000 (unix time) ***\n" + TRACEBACK + glog_signal()
    report = report_of(log + glog_frames("solve", "main"))
    assert [(incident.kind, incident.source.first_line) for incident in report.incidents] == [
        ("exception", 2),
        ("signal", 5),
    ]


@pytest.mark.parametrize(("sender", "kind"), [(41, "signal"), (90, "snapshot")])
def test_sigabrt_is_no_crash_if_another_process_sent_it(sender, kind):
    log = glog_signal("SIGABRT", sender) + glog_frames("(unknown)", "(unknown)", "solve()", "main")
    assert incident_of(log).kind == kind


def ucx(pid, thread):
    return f"[n1:{pid} :{thread}:{pid + thread}] Caught signal 11 (Segmentation fault)\n"


UCX_STACK = """\
==== backtrace (tid:   4242) ====
 0 0x000000000003c050 ???()  ???:0
 1 0x00000000000012f2 parse()  /src/a.c:12
 2 0x0000000000001400 main()  ???:0
"""


def test_ucxs_question_marks_are_no_name_and_no_file():
    assert frames_of(ucx(4242, 0) + UCX_STACK, "function", "file") == [
        (None, None),
        ("parse", "/src/a.c"),
        ("main", None),
    ]


def test_two_threads_that_fault_at_once_are_one_crash():
    log = ucx(4242, 0) + ucx(4242, 1) + UCX_STACK
    assert names_of(log) == [[[None, "parse", "main"]]]
    assert trace_of(log).last_line == 3


def test_open_mpis_lines_on_two_signals_stay_apart():
    signals = "Segmentation fault (11)", "Bus error (7)"
    log = "".join(f"*** Process received signal ***\nSignal: {signal}\n" for signal in signals)
    assert [incident.error.signal for incident in report_of(log).incidents] == ["SIGSEGV", "SIGBUS"]


SYMBOLS = """
/opt/app/libx.so(_ZN2ns5parseEPKc+0x18) [0x7f00ad008608]
/opt/app/server(+0x3671)[0x555555557671]
/opt/app/server(main-0x20)[0x555555557700]
"""


def test_an_offset_counts_from_the_function_or_else_from_the_module():
    assert incident_of(SYMBOLS).stacks[0].format == "glibc"
    assert offsets_of(SYMBOLS) == [(0x18, None), (None, 0x3671), (None, None)]


def test_mariadb_prints_the_source_in_place_of_the_module():
    log = (
        "sql/table.cc:88(open_table(THD*))[0x55d0c1a01139]\nsql/main.cc:12(main)[0x55d0c1a01400]\n"
    )
    assert frames_of(log, "name", "module", "file", "line")[0] == (
        "open_table",
        None,
        "sql/table.cc",
        88,
    )


NAMES = ["bend", "wave", "greet", "main"]


def backward(numbers):
    return "".join(
        f'#{at}    Object "./robot", at 0x55d0c1a0113{at}, in {NAMES[at]}\n' for at in numbers
    )


@pytest.mark.parametrize("numbers", [(3, 2, 1, 0), (0, 1, 2, 3)], ids=["last", "first"])
def test_backward_prints_the_most_recent_call_at_either_end(numbers):
    assert names_of(backward(numbers)) == [[NAMES]]
    assert sum(names_of(backward(numbers) * 2), []) == [NAMES, NAMES]


def test_backwards_trace_ends_at_another_trace():
    assert names_of(backward([3, 2]) + TRACEBACK + backward([1, 0]))[0] == [["greet", "main"]]


def test_the_unnamed_frames_of_the_handler_of_ucx_are_not_the_crash():
    report = report_of(
        "[n1:4120:0:4120] Caught signal 11 (Segmentation fault: address not mapped to object)\n"
        "==== backtrace (tid: 4120) ====\n"
        " 0  /lib64/libucs.so.0(ucs_handle_error+0x2dc) [0x7f10fe865edc]\n"
        " 1  /lib64/libucs.so.0(+0x2b0bc) [0x7f10fe8660bc]\n"
        " 2  /lib64/libucs.so.0(+0x2b28a) [0x7f10fe86628a]\n"
        " 3  ./solver() [0x401091]\n"
    )
    assert culprit(primary(report)).module == "./solver"
