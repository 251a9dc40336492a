"""One bug has one fingerprint, and two bugs have two."""

import re

import pytest
from crash_logs import crash, raised
from dumps import native, pystack, python
from reading import LOGS, fixture, incident_of, primary

import tracetool

SAMPLES = [
    "torch/check",
    "torch/shape_error_no_addr2line",
    "torch/fatal_signal",
    "paddle/level2",
    "python/chained",
    "crashes/null_this.live",
    "crashes/uncaught_exception.live",
    "hangs/cycle_transfer.debug",
    "neighbours/asan_use_after_free",
]
CHANGES = {
    "addresses": lambda log: re.sub(r"\b0x(0*)(7f|55|56)\w\w", r"0x\1\g<2>3c", log),
    "ids": lambda log: re.sub(r"(LWP |PID: |==)\d{3,}", lambda match: match[0] + "7", log),
    "rank": lambda log: re.sub(r"(?m)^", "[rank13]: ", log),
    "install path": lambda log: log.replace("/opt/venv/lib/python3.11", "/srv/e2/lib/python3.13"),
    "lines": lambda log: re.sub(r"(\.(?:cc|cpp|h):|, line )\d+", lambda match: match[0] + "1", log),
    "template arguments": lambda log: log.replace("<char", "<wchar_t").replace("<long", "<int"),
}


def fingerprint(log):
    return incident_of(log).fingerprint


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", SAMPLES)
def test_what_differs_between_runs_does_not_count(name, change):
    assert fingerprint(CHANGES[change](fixture(name))) == fingerprint(fixture(name))


def test_values_in_the_message_do_not_count_but_its_words_do():
    log = fixture("torch/check")
    assert fingerprint(log.replace("row 200", "row 7")) == fingerprint(log)
    assert fingerprint(log.replace("is past the end of", "was deleted from")) != fingerprint(log)


def test_the_unicode_form_of_an_accent_does_not_count():
    composed, apart = (
        fixture("torch/check").replace("past", spelling) for spelling in ("\xe0", "a\u0300")
    )
    assert fingerprint(composed) == fingerprint(apart)


def test_the_same_message_from_another_function_is_another_bug():
    log = fixture("torch/check")
    assert fingerprint(log.replace("store::Table::row", "store::Index::row")) != fingerprint(log)


def overflow(depth, start):
    frames = [f"0x00005555555551a9 in tree::{name} () at tree.cc:9" for name in ("left", "right")]
    lines = [frames[(start + at) % 2] for at in range(depth)] + ["0x0000555555555201 in main ()"]
    numbered = "".join(f"#{at}  {line}\n" for at, line in enumerate(lines))
    return f"Program received signal SIGSEGV, Segmentation fault.\n{numbered}"


def test_depth_and_phase_of_a_recursion_do_not_count():
    assert fingerprint(overflow(3000, 0)) == fingerprint(overflow(4711, 1))


def test_a_flag_that_adds_the_native_stack_does_not_count():
    logs = ("shape_error", "shape_error_no_addr2line", "shape_error_symbolized")
    assert len({fingerprint(fixture(f"torch/{name}")) for name in logs}) == 1


@pytest.mark.parametrize("pattern", ["crashes/*.live.log", "hangs/*.debug.log", "written/*.log"])
def test_different_programs_differ(pattern):
    incidents = [primary(tracetool.analyze(path)) for path in LOGS.glob(pattern)]
    bugs = [
        incident for incident in incidents if not incident.title.startswith("c10::DistBackendError")
    ]
    assert len({bug.fingerprint for bug in bugs}) == len(bugs) > 5


@pytest.mark.parametrize(
    ("error", "one", "other", "is_same"),
    [
        ("ModuleNotFoundError: No module named '{}'", "yaml", "torch", False),
        ("AttributeError: 'Net' object has no attribute '{}'", "head", "stem", False),
        ("RuntimeError: Error(s) in loading for Net:\n\t{}", "Missing key", "size mismatch", False),
        ("KeyError: '{}'", "user_17", "user_4", True),
        ("ValueError: cannot parse '{}'", "abc", "xyz", True),
    ],
)
def test_quoted_code_counts_and_quoted_data_does_not(error, one, other, is_same):
    log = f'Traceback (most recent call last):\n  File "fit.py", line 9, in step\n{error}\n'
    assert (fingerprint(log.format(one)) == fingerprint(log.format(other))) == is_same


@pytest.mark.parametrize("name", ["cycle_transfer", "cycle_rwlock", "static_init_cycle"])
def test_the_order_of_stripped_threads_does_not_count(name):
    log = fixture(f"hangs/{name}.stripped")
    head, *threads = re.split(r"(?m)^(?=Thread \d+ \()", log)
    assert fingerprint(head + "\n".join(threads[::-1])) == fingerprint(log)


def test_rusts_short_and_full_backtraces_agree():
    short, full = (fixture(f"neighbours/rust_index.{length}") for length in ("short", "full"))
    assert fingerprint(short) == fingerprint(full)


LIBRARY = [f"{name} in /v/site-packages/torch/nn.py" for name in ("linear", "forward", "apply")]
RECURSION = "RecursionError: maximum recursion depth exceeded"
VISIT = "std::visit () at /usr/include/c++/12/variant:1"


def locked_in(caller):
    return pystack([native("pthread_mutex_lock"), native("flush", "app.so"), python(caller)])


def anomaly(function):
    return fixture("torch/anomaly_python").replace("in gradient_penalty", f"in {function}", 1)


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        (raised("KeyError", *LIBRARY, "fit"), raised("KeyError", *LIBRARY, "test"), False),
        (raised(RECURSION, "encode"), raised(RECURSION, "decode"), False),
        (crash(["walk", VISIT] * 200), crash(["walk"] * 400), True),
        (locked_in("save"), locked_in("load"), True),
        (pystack([python("save")]), pystack([python("load")]), False),
        (anomaly("penalty"), anomaly("distance"), False),
    ],
    ids=[
        "the user's function, far outside a library's",
        "an overflow with no recursion in sight",
        "the runtime's frames in a recursion",
        "Python's callers of a native wait",
        "where Python itself stands",
        "the forward call of a bad gradient",
    ],
)
def test_which_frames_count(one, other, is_same):
    assert (fingerprint(one) == fingerprint(other)) == is_same
