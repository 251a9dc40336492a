"""Traces that a program prints of itself in a layout of its own, and what it says above them."""

import pytest
from layouts import TRACEBACK, errors_of, frames_of, names_of, trace_of
from reading import incident_of, report_of

import tracetool

TRACE = """\
[1] 0x000055d0c1a01139 ledger::close(int) in /opt/app/books
[2] 0x000055d0c1a01150 ledger::run() in /opt/app/books
[3] 0x000055d0c1a01190 main in /opt/app/books
"""
NAMES = ["ledger::close", "ledger::run", "main"]


@pytest.mark.parametrize(
    "line", ["Got signal 10, reopening the log", "worker caught signal SIGUSR1"]
)
def test_a_signal_that_kills_nobody_is_no_crash(line):
    assert report_of(line + "\n").incidents == []


@pytest.mark.parametrize(
    ("log", "address"),
    [
        ("books got signal 11\nfault address: 0x8\n", 8),
        ("invalid access at address 0x8\nbooks got signal 11\n", 8),
        ("mapped the table at address 0x8\nbooks got signal 11\n", None),
        ("books got signal 11\n#0  0x000055d0c1a01139 in unmap (addr=0x7f00) at map.c:3\n", None),
    ],
    ids=["below", "above", "of something else", "an argument"],
)
def test_the_address_of_an_announced_fault(log, address):
    assert trace_of(log).error.fault_address == address


@pytest.mark.parametrize(
    ("above", "kind"),
    [
        ("books.cc:12: assertion 'sum == 0' failed", "exception"),
        ("books.cc:12: closing the year", "signal"),
        ("ledger::assert_balance() at books.cc:12", "signal"),
    ],
    ids=["a check", "a log line", "a frame"],
)
def test_only_a_failed_check_explains_an_announced_abort(above, kind):
    assert incident_of(f"{above}\nbooks got signal 6\n").kind == kind


@pytest.mark.parametrize(
    ("above", "first_line"), [("\n\nBacktrace:\n", 3), ("closing the year\nBacktrace:\n", 3)]
)
def test_a_trace_begins_at_its_heading_unless_other_output_stands_above(above, first_line):
    (incident,) = tracetool.analyze(text=above + TRACE).incidents
    assert incident.source.first_line == first_line


def test_a_trace_that_is_logged_as_a_warning_is_one():
    log = "".join(f"W0305 10:30:16.238000  41 slow.cc:9] {line}\n" for line in TRACE.splitlines())
    assert incident_of(log).kind == "warning"


def test_an_error_above_a_trace_has_its_loggers_site():
    error = incident_of("E0305 10:30:16.238000  41 books.cc:12] the sums differ\n" + TRACE).error
    assert (error.message, error.file, error.line) == ("the sums differ", "books.cc", 12)


@pytest.mark.parametrize(
    ("above", "kind"),
    [
        ("It crashes on start.", "signal"),
        ("It is slow on start.", "snapshot"),
        ("It crashed once.\nProgram received signal SIGINT, Interrupt.", "snapshot"),
    ],
)
def test_the_words_above_a_pasted_stack_say_whether_it_is_a_crash(above, kind):
    stack = "#0  close_year () at books.c:12\n#1  0x000055d0c1a01190 in main () at main.c:4\n"
    assert incident_of(f"{above}\n{stack}").kind == kind


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        (
            "[2] 0x000055d0c1a01150 ledger::run(std::vector<int,",
            ("ledger::run", "0x55d0c1a01150", None),
        ),
        ("[2] ledger::run() (0x55d0c1a01150)", ("ledger::run", "0x55d0c1a01150", None)),
        ("[2] /opt/app/libledger.so", (None, None, "/opt/app/libledger.so")),
        ("[2] ledger::run<Year, std::vec", ("ledger::run", None, None)),
        ("[2] ?? in an unloaded library", (None, None, None)),
    ],
    ids=["wrapped", "address last", "only a module", "cut name", "cut"],
)
def test_a_frame_between_others(line, parts):
    first, _, last = TRACE.splitlines()
    assert frames_of(f"{first}\n{line}\n{last}\n", "name", "address", "module")[1:-1] == [parts]


@pytest.mark.parametrize(
    "text",
    [
        "uses of the flag\n(books.cc:12)\n(years.cc:40)\n(main.cc:7)\n",
        "Backtrace:\n[1] 0x000055d0c1a01139 ledger::close()\n    /src/books.cc:12\n",
    ],
    ids=["places", "one frame and its source"],
)
def test_places_alone_or_one_frame_are_no_trace(text):
    assert report_of(text).incidents == []


@pytest.mark.parametrize(
    ("lines", "fields"),
    [
        (
            ["0x55d0c1a01139", "0x55d0c1a01150"],
            [(None, "0x55d0c1a01139"), (None, "0x55d0c1a01150")],
        ),
        (["ledger::close", "ledger::run"], [("ledger::close", None), ("ledger::run", None)]),
    ],
)
def test_below_a_heading_an_address_or_a_name_is_enough(lines, fields):
    body = "".join(f"  {line}\n" for line in lines)
    assert frames_of(f"Backtrace:\n{body}", "name", "address") == fields
    assert report_of(body).incidents == []


def test_a_heading_leaves_a_known_layout_to_its_own_reader():
    log = """
        Backtrace:
        #0  0x000055d0c1a01139 in close_year () at books.c:12
        #1  0x000055d0c1a01190 in main () at main.c:4
    """
    report = report_of(log)
    assert ([incident.stacks[0].format for incident in report.incidents], report.notes) == (
        ["gdb"],
        [],
    )


def test_a_heading_that_tells_of_a_failure_is_the_error():
    assert errors_of("Unhandled exception. Backtrace:\n" + TRACE) == [
        (None, "Unhandled exception. Backtrace:")
    ]


def test_a_programs_name_with_an_offset_is_no_function():
    log = "books(+0x1139)[0x55d0c1a01139]\nloader(+0x1150)[0x55d0c1a01150]\n"
    assert frames_of(log, "function", "module") == [(None, "books"), (None, "loader")]


UNREAD = "~ ledger::close ~ books.cc:12 ~\n"


@pytest.mark.parametrize(
    ("below", "lines"),
    [
        (UNREAD * 3 + "closing\n", ["1-4"]),
        (UNREAD + "closing\n" * 2, []),
        (UNREAD + "closing\n" * 3 + UNREAD * 2, []),
    ],
    ids=["three lines", "one line", "far apart"],
)
def test_what_looks_like_a_trace_below_a_heading_gets_a_note(below, lines):
    notes = report_of("Backtrace:\n" + below).notes
    assert [note.partition("lines ")[2].split()[0] for note in notes] == lines


def test_frames_with_no_numbers_do_not_go_on_below_other_output():
    def trace(*names):
        return "".join(f"/opt/app/books({name}+0x1d)[0x55d0c1a01139]\n" for name in names)

    log = trace("close_year", "main") + "opening the next\n" + trace("open_year", "main")
    assert sum(names_of(log), []) == [["close_year", "main"], ["open_year", "main"]]


def test_numbered_frames_go_on_below_other_output_but_not_below_a_trace():
    first, rest = TRACE.split("[3]")
    assert names_of(f"{first}flushing\n[3]{rest}") == [[NAMES]]
    assert names_of(f"{first}{TRACEBACK}[3]{rest}")[0] == [NAMES[:2]]


def test_an_address_that_addr2line_does_not_know_splits_no_stack():
    frames = "".join(f"app::step{n}() at /src/app.cc:{n}\n" for n in (1, 2, 3))
    (stack,) = incident_of(f"{frames}?? ??:0\n{frames}").stacks
    assert [frame.line for frame in stack.frames] == [1, 2, 3, None, 1, 2, 3]
