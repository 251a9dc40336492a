"""What the plain lines above a failure say: its time, its cause, and whether it was handled."""

import textwrap

import pytest
from crash_logs import c10_error
from dumps import cases
from job_logs import EXITED, WORK, inner_incidents, on_rank, shown, traceback
from reading import primary, report_of

KEY = "KeyError: 'label'"
UNCAUGHT, CAUGHT = traceback(KEY), traceback("OSError: busy", caught=True)
KILLED = "srun: error: n1: task 1: Killed\n"
CLUE = "n1:42:42 [0] NCCL WARN no route\n"
FOUND = [CLUE.strip()]


def logged(level, message, time="10:30:16"):
    return f"2026-03-05 {time},238 {level} {message}\n"


def last_failure(text):
    return [incident for incident in inner_incidents(text) if not incident.facts.is_exit_report][-1]


TIMES = {
    "the logger's entry for it": (logged("ERROR", "giving up") + UNCAUGHT, "at 10:30:16"),
    "the nearest line that has one": (
        logged("INFO", "ready") + "hm\n" + UNCAUGHT,
        "after 10:30:16",
    ),
}


@cases(TIMES)
def test_a_failure_has_the_time_of(text, expected):
    assert shown(text).startswith(f"Failed {expected}: KeyError")


WARNING = "[W305 10:30:16.238 Store.cpp:9] " + c10_error("retrying", "recv()")
CLUES = {
    "just above": (CLUE + UNCAUGHT, FOUND),
    "above a warning": (CLUE + WARNING + UNCAUGHT, FOUND),
    "far above": (CLUE + "\n" * 150 + UNCAUGHT, []),
    "of another rank": (f"[rank0]: {CLUE}" + on_rank(1, KEY), []),
    "above an earlier error": (CLUE + CAUGHT + UNCAUGHT, []),
    "above an earlier error that has no label": (f"[rank1]: {CLUE}" + CAUGHT + on_rank(1, KEY), []),
    "above an earlier error of its rank": (
        f"[rank1]: {CLUE}" + on_rank(1, "OSError: busy") + on_rank(1, KEY),
        [],
    ),
    "of no rank, above another rank's error": (
        CLUE + "[rank0]: saving\n" + on_rank(0, "OSError: busy") + on_rank(1, KEY),
        FOUND,
    ),
}


@cases(CLUES)
def test_a_line_explains_only_the_next_error_of_its_process(text, expected):
    assert last_failure(text).facts.context_lines == expected


LAST_LINES = {
    "its rank's": ("[rank1]: loading\n[rank0]: saving\nwaiting\n" + KILLED, ["[rank1]: loading"]),
    "else those of no rank": ("[rank0]: saving\nwaiting\n" + KILLED, ["waiting"]),
}


@cases(LAST_LINES)
def test_the_last_lines_of_a_silent_death_are(text, expected):
    assert [quote.text for quote in report_of(text).excerpt[:-1]] == expected


LAST_ERRORS = {
    "a sure error before doubtful lines": (
        "ValueError: no shard\n" + "the upload failed\n" * 5 + EXITED,
        "no shard",
    ),
    "a sure error after them": (
        "the upload failed\n" * 5 + "ValueError: no shard\n" + EXITED,
        "no shard",
    ),
    "none above the work": ("ValueError: no shard\n" + WORK + EXITED, "srun reports exit status 1"),
    "none in a tracker's farewell": (
        "wandb: the sync failed\n" + EXITED,
        "srun reports exit status 1",
    ),
    "one at the log's end": (WORK + "ValueError: no shard\n", "no shard"),
    "none far above the log's last line": ("ValueError: no shard\n" + "\n" * 150 + "done\n", None),
}


@cases(LAST_ERRORS)
def test_a_line_with_no_trace_explains_the_end(text, expected):
    report = report_of(text)
    assert (primary(report).error.message if report.incidents else None) == expected


HANDLED = {
    "a traceback whose lines a logger printed as warnings": (
        textwrap.indent(CAUGHT, logged("WARNING", "").rstrip("\n")) + WORK,
        "survived",
    ),
    "the same as errors": (
        textwrap.indent(CAUGHT, logged("ERROR", "").rstrip("\n")) + WORK,
        "unknown",
    ),
    "NumPy's own traceback": (
        traceback("AttributeError: _ARRAY_API not found") + WORK,
        "survived",
    ),
    "an error with no traceback, below a warning": (
        logged("WARNING", "the index is large") + "RuntimeError: CUDA out of memory\n" + WORK,
        "unknown",
    ),
}


@cases(HANDLED)
def test_an_error_was_handled_if_it_was_only_printed_and_more_followed(text, expected):
    assert report_of(text).incidents[0].effect == expected


def test_what_ucx_logged_as_an_error_explains_the_failure_below():
    log = "[1772706616.238] [n1:42:0]  ib_md.c:12  UCX  ERROR the region was not registered\n"
    context_lines = inner_incidents(log + UNCAUGHT)[0].facts.context_lines
    assert context_lines == [log.strip()]


@pytest.mark.parametrize(
    "line",
    [
        "rm: cannot remove 'old.txt': No such file or directory",
        "Error executing job with overrides: []",
        "E0305 10:30:16.238000 42 cuda_dnn.cc:83] Unable to register cuDNN factory: it has one",
    ],
)
def test_a_routine_error_above_a_failure_is_not_quoted(line):
    assert "Just before" not in shown(f"{line}\n" + traceback("OSError: busy"))


def test_a_bar_that_shares_a_line_with_the_traceback_hides_no_error_above_it():
    bar = "Epoch 1:  12%|#   | 15/128 [01:27<10:56,  0.17it/s, loss=0.4]"
    log = f"libpng error: Read Error\n{bar}" + traceback("AttributeError: no image")
    assert "libpng error: Read Error" in shown(log)
