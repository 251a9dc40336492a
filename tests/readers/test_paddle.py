"""Paddle's reports, whole and with their headings cut off."""

import pytest
from job_logs import on_rank
from layouts import TRACEBACK, errors_of, frames_of, names_of, offsets_of, trace_of
from reading import incident_of, rules

RULE = "-" * 22
CALLS = ["phi::Widen", "phi::Matmul", "paddle::Executor::Run"]
ENFORCE = "phi::enforce::EnforceNotMet::EnforceNotMet"


def numbered(names):
    return "".join(f"{at:<3} {name}(int)\n" for at, name in enumerate(names))


def summary(*lines):
    return f"\n{RULE}\nError Message Summary:\n{RULE}\n" + "".join(f"{line}\n" for line in lines)


def old_frames(names):
    return "".join(
        f"{at:<3} {0x7F00B6D511DD + at:#18x}p {name}(int) + 87\n" for at, name in enumerate(names)
    )


@pytest.mark.parametrize(
    ("log", "names"),
    [
        (numbered([ENFORCE, *CALLS]), [ENFORCE, *CALLS]),
        (numbered([*CALLS[::-1], ENFORCE]), [ENFORCE, *CALLS]),
        (numbered(CALLS) + summary("InvalidArgumentError: Too wide. at (mul.cc:63)"), CALLS),
        (numbered(CALLS[::-1]) + summary("InvalidArgumentError: Too wide. (at mul.cc:63)"), CALLS),
        (old_frames(CALLS), CALLS),
        (numbered(CALLS[::-1]), CALLS),
    ],
    ids=["1.8", "2.0", "1.8's site", "2.0's site", "1.5's addresses", "no sign"],
)
def test_a_stack_without_its_heading_is_put_innermost_first(log, names):
    assert frames_of(log, "name") == names


def test_the_oldest_layout_has_its_message_above_the_frames():
    log = "Too wide. at [ops/mul.cc:63]\nPaddlePaddle Call Stacks: \n" + old_frames(CALLS)
    incident = incident_of(log)
    assert (incident.error.message, incident.error.file) == ("Too wide.", "ops/mul.cc")
    assert offsets_of(log) == [(87, None)] * 3


def test_the_oldest_layouts_own_message_is_not_the_error_above_it():
    log = on_rank(1, "KeyError: 3") + "[E305 10:30:16.238 run.cc:9] Too wide. at [ops/mul.cc:63]\n"
    log += "PaddlePaddle Call Stacks: \n" + old_frames(CALLS)
    assert [error[0] for error in errors_of(log)] == ["KeyError", None]


def test_a_stack_that_is_cut_off_does_not_take_the_next_summary():
    log = "C++ Traceback (most recent call last):\n" + numbered(CALLS[::-1]) + TRACEBACK
    log += summary("InvalidArgumentError: Too wide. (at mul.cc:63)")
    assert trace_of(log).error is None
    assert names_of(log)[0] == [CALLS]


def test_a_number_and_a_word_inside_a_stack_are_no_frame():
    log = "C++ Traceback (most recent call last):\n" + numbered(CALLS[::-1]) + "128 batches\n"
    assert frames_of(log, "name") == CALLS


def test_a_signal_has_its_words_and_its_address():
    log = "C++ Traceback (most recent call last):\n" + numbered(CALLS[::-1])
    log += summary(
        "FatalError: `Segmentation fault` is detected by the operating system.",
        "  [TimeInfo: *** Aborted at 1700000000 (unix time) ***]",
        "  [SignalInfo: *** SIGSEGV (@0x8) received by PID 42 (TID 0x7f00) from PID 8 ***]",
    )
    incident = incident_of(log)
    assert (incident.error.signal, incident.error.message) == ("SIGSEGV", "Segmentation fault")
    assert [rule for rule, _ in rules(incident)] == ["null-dereference"]
