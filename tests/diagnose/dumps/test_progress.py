"""Several stacks or samples of one thread."""

import pytest
from dumps import (
    CONDITION,
    READ,
    SLEEP,
    TIME_LIMIT,
    A,
    B,
    backtrace,
    cases,
    crossing,
    doing,
    dump,
    inner_incident,
    libc,
    locking,
    main,
    owner,
    stack,
    summary,
    switched_to,
    verdict,
    watched,
    worker,
)
from reading import fixture, incident_of, report_of, rules

from tracetool.diagnose.dumps.progress import read_threads

SAVING = worker(locking(A + 8), "save", "work")
ALONE = main(locking(A), "save")
HOLDING = worker(READ, "fetch", "work")


def samples(*dumps):
    return "".join(f"Attaching to process 101\n{dump}" for dump in dumps)


@cases(
    {
        "a read that got nothing": (
            dump(main(READ, "fetch")) + watched(),
            "likely external-wait 1",
        ),
        "a read that got bytes": (
            dump(main(READ, "fetch")) + watched(size=90) + TIME_LIMIT,
            "likely still-working 1",
        ),
        "a wait that was woken": (
            dump(main(CONDITION, "await_reply", "call")) + watched(wakes=7),
            "",
        ),
        "a sleep wakes itself": (
            dump(main(SLEEP, "retry", "call")) + watched(wakes=7),
            "likely external-wait 1",
        ),
        "a lock that was got in between": (dump(SAVING, HOLDING) + watched(wakes=7), ""),
        "a lock that was not": (
            dump(SAVING, HOLDING) + owner(1, 2) + watched(),
            "likely blocked-holder 1 2",
        ),
        "a cycle whose thread goes on": (
            dump(crossing(A, B), crossing(B, A)) + watched(wakes=7),
            "possible blocked-holder 1 2",
        ),
        "a wait whose frames do not show it": (
            dump(main("?? ()", "fetch")) + "tracetool: LWP 101 waits to read pipe 77\n",
            "possible external-wait 1",
        ),
        "a loop in one function": (
            samples(dump(main("mix", "crunch")), dump(main(libc("memcpy"), "mix", "crunch"))),
            "likely busy-loop 1",
        ),
        "the same function under another call": (
            samples(dump(main("mix", "crunch")), dump(main("mix", "finish"))),
            "",
        ),
        "a waiter at another lock": (
            samples(dump(main(locking(A), "save")), dump(main(locking(B), "save"))),
            "",
        ),
        "a sample with no frame of the program": (
            samples(dump(stack(READ, libc("__libc_start_main"))), dump(main(READ, "fetch"))),
            "likely external-wait 1",
        ),
        "a plain bt after all threads": (
            f"(gdb) thread apply all bt\n{dump(ALONE)}(gdb) bt\n{backtrace(ALONE)}",
            "possible self-lock 1",
        ),
        "a later stack that is cut short": (
            dump(crossing(A, B), crossing(B, A)) + dump(locking(A + 8)),
            "likely lock-cycle 1 2",
        ),
        "a suspended process is no busy loop": (dump(main("crunch")) + watched(), ""),
    }
)
def test_whether_a_thread_has_moved(text, expected):
    assert verdict(text) == expected


@cases(
    {
        "bytes": (dump(main(READ, "fetch")) + watched(size=90), "read or wrote 90 bytes in 0.5 s"),
        "wake-ups": (dump(main(READ, "fetch")) + watched(wakes=7), "was woken 7 times in 0.5 s"),
        "places": (samples(dump(main("mix")), dump(main("finish"))), "moved between the samples"),
        "the processor": (dump(main("mix")) + watched(percent=99), "It used 99% of a processor"),
    }
)
def test_at_a_time_limit_the_summary_says_what_changed(text, expected):
    assert expected in summary(text + TIME_LIMIT)


def test_a_second_sample_that_shows_progress_withdraws_the_suspicion_of_the_first():
    text = samples(dump(main(locking(A), "save")), dump(main(locking(B), "save")))
    assert rules(incident_of(text)) == []


@pytest.mark.parametrize(("goes_on", "outcome"), [(False, "hung"), (True, "unknown")])
def test_a_cycle_is_no_hang_if_the_next_sample_shows_that_it_broke(goes_on, outcome):
    cycle = dump(main(crossing(A, B)), worker(crossing(B, A)))
    report = report_of(samples(cycle, dump(main("sum"), worker("mix")) if goes_on else cycle))
    assert (report.outcome, bool(report.incidents[0].findings)) == (outcome, not goes_on)


def test_the_python_side_of_a_stack_is_no_second_thread():
    side = '(gdb) py-bt\nTraceback (most recent call first):\n  File "app.py", line 3, in load\n'
    assert verdict(dump(ALONE) + side) == "possible self-lock 1"


def test_a_thread_that_only_computes_in_another_place_may_be_in_an_endless_loop():
    text = samples(*(dump(main(name)) + watched(percent=99) for name in ("mix", "finish")))
    assert verdict(text + TIME_LIMIT) == "possible still-working 1"


def test_a_later_stack_that_is_cut_short_does_not_replace_a_whole_one():
    text = switched_to(1, main(READ, "fetch")) + switched_to(1, [READ, libc("fread")])
    assert doing(text) == "waiting for input in fetch"


def test_a_native_stack_stands_for_its_thread_and_pythons_adds_no_other():
    text = "*** SIGTERM (@0x3e8) received by PID 71 (TID 0x7f0000001000); stack trace: ***\n"
    for name in ("FailureSignalHandler()", "__restore_rt", "read", "fetch()", "main"):
        text += f"    @     0x55f85b3cc1e1 {name}\n"
    text += 'Thread 0x00007f0000001000 (most recent call first):\n  File "a.py", line 3 in load\n'
    incident = inner_incident(text)
    assert len(incident.stacks) == 2
    assert [thread.where for thread in incident.reading.threads] == ["fetch"]


def test_the_scripts_stack_below_a_native_one_is_no_thread():
    incident = inner_incident(fixture("producers/node_abort"))
    assert len(incident.stacks) == 2
    assert [thread.position for thread in read_threads(incident)] == [0]
