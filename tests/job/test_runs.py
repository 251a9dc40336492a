"""Errors that a job lived through, and logs that hold several runs."""

import pytest
from crash_logs import c10_error
from dumps import cases
from job_logs import START, WORK, effects, fatal, job, on_rank, shown, traceback
from reading import invoke, primary, report_of, rules


def test_an_error_that_was_logged_and_left_behind_did_not_fail_the_job():
    report = report_of(job("handled"))
    assert (report.outcome, effects(report)) == ("unknown", [(None, "survived")])
    assert invoke("parse", "--check", text=job("handled")).exit_code == 1


def test_a_handled_error_comes_after_the_fatal_one():
    report = report_of(job("handled_then_fatal"))
    assert [it.effect for it in report.incidents] == ["survived", "fatal"]
    assert (report.outcome, primary(report).error.type) == ("failed", "KeyError")
    assert "Besides, it survived ConnectionError" in shown(job("handled_then_fatal"))


def test_buffered_output_after_an_uncaught_error_does_not_excuse_it():
    assert report_of(traceback("KeyError: 'label'") + WORK).outcome == "failed"


def test_an_error_that_is_logged_last_ended_the_job():
    log = "2026-03-05 10:30:16,238 ERROR giving up\n" + traceback("KeyError: 'label'") + WORK
    assert report_of(log).outcome == "failed"


@pytest.mark.parametrize(
    ("line", "is_error"),
    [
        ("checked 40 shards: no errors", False),
        ("12 passed, 0 failed", False),
        ("errors: 0", False),
        ("lowering the batch size to avoid out of memory", False),
        ("12 passed, 3 failed", True),
        ("errors: 0, but the upload failed", True),
    ],
)
def test_a_line_that_denies_an_error_does_not_explain_an_exit(line, is_error):
    report = report_of(f"{WORK}{line}\nsrun: error: n1: task 0: Exited with exit code 1\n")
    assert primary(report).error.message == (line if is_error else "srun reports exit status 1")


def test_a_handled_error_does_not_hide_the_time_limit():
    limit = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-03-05T10:30:16 DUE TO TIME LIMIT"
    report = report_of(f"{traceback('OSError: busy', caught=True)}{WORK}{limit} ***\n")
    assert (report.outcome, report.incidents[0].effect) == ("stopped", "survived")
    assert rules(primary(report)) == [("time-limit", "certain")]


def test_a_command_that_could_not_start_did_not_end_a_job_that_worked_on():
    log = "slurmstepd: error: execve(): source: No such file or directory\n"
    assert report_of(log).outcome == "failed"
    assert report_of(log + WORK * 10).outcome == "unknown"


def test_the_last_of_appended_runs_is_told():
    log = START + traceback("KeyError: 'label'") + START + traceback("OSError: busy")
    report = report_of(log)
    assert [it.effect for it in report.incidents] == ["earlier", "fatal"]
    assert primary(report).error.type == "OSError"
    assert "earlier runs had KeyError" in shown(log)


def test_a_last_run_that_has_not_failed_is_not_said_to():
    log = START + traceback("KeyError: 'label'") + START + WORK
    assert (report_of(log).outcome, effects(report_of(log))) == ("unknown", [(None, "earlier")])
    assert shown(log).startswith("The log does not say how the last run ended")


@pytest.mark.parametrize(
    ("first", "last", "outcome"),
    [
        ("torchrun_raise", "torchrun_interrupt", "stopped"),
        ("torchrun_interrupt", "torchrun_kill", "failed"),
        ("torchrun_kill", "torchrun_timeout", "hung"),
        ("paddle_raise", "paddle_kill", "failed"),
        ("handled_then_fatal", "handled", "unknown"),
    ],
)
def test_real_runs_in_one_file(first, last, outcome):
    report, alone = report_of(job(first) + job(last)), report_of(job(last))
    boundary = job(first).count("\n")
    assert {it.effect for it in report.incidents if it.source.last_line <= boundary} == {"earlier"}
    assert (report.outcome, fatal(report)) == (outcome, fatal(alone))


def test_a_restart_by_torchrun_begins_a_run():
    restart = "[default] Worker group FAILED. 2/3 attempts left; will restart worker group\n"
    assert effects(report_of(on_rank(1, "OSError: busy") + restart + WORK)) == [
        ("rank1", "earlier")
    ]


def test_a_jump_in_time_shows_a_new_run():
    later = "".join(f"2026-03-06 09:00:0{n},000 INFO loading shard {n}\n" for n in range(6))
    log = "2026-03-05 10:30:16,238 INFO ready\n" + traceback("KeyError: 'label'") + later
    assert effects(report_of(log)) == [(None, "earlier")]


def test_a_time_that_is_only_that_of_a_line_above_is_not_given_as_the_errors():
    above = "2026-03-05 10:30:16,238 INFO ready\n"
    assert shown(above + traceback("KeyError: 'a'")).startswith("Failed after 10:30:16:")
    own = traceback("KeyError: 'a'", prefix="2026-03-05T10:42:07.000Z ")
    assert shown(above + own).startswith("Failed at 10:42:07:")


KEY, BUSY = traceback("KeyError: 'label'") + "\n", traceback("OSError: busy") + "\n"
OTHER_START = "resuming from the last checkpoint\nthe optimizer was restored\n"
SUMMARY = "Root Cause (first observed failure):\n"


def logged(hour, count=1):
    return "".join(f"2026-03-05 {hour}:{n:02}:00,000 INFO shard {n}\n" for n in range(count))


RUNS = {
    "lines that a loop printed before and after": (START * 2 + KEY + START, ["fatal"]),
    "every rank's start-up, again after the launcher's summary": (
        START * 2 + KEY + SUMMARY + START,
        ["earlier"],
    ),
    "a loop's lines of an earlier run": (
        START + OTHER_START * 2 + KEY + START + BUSY + OTHER_START,
        ["earlier", "fatal"],
    ),
    "the start-up of the run before the last": (
        START + KEY + "-----  Configuration  -----\n" + OTHER_START + BUSY + START,
        ["earlier", "earlier"],
    ),
    "what a failed run printed last is no start-up": (
        START + KEY + OTHER_START + START + BUSY + OTHER_START,
        ["earlier", "fatal"],
    ),
    "short lines that recur": ("ok\ndone\n" + KEY + "ok\ndone\n", ["fatal"]),
    "nor is what stands above a launcher's start": (
        KEY + OTHER_START + "-----  Configuration  -----\n" + START + BUSY + OTHER_START,
        ["earlier", "fatal"],
    ),
    "an error of several lines that recurs": (
        c10_error("RuntimeError: the index is damaged\nit must be rebuilt", "read()") * 2,
        ["fatal", "fatal"],
    ),
    "a log that goes on steadily for hours": (
        logged(10) + traceback("OSError: busy", caught=True) + logged(10, 50) + logged(11, 20),
        ["fatal"],
    ),
    "Ctrl-C after the launcher's summary": (
        KEY + SUMMARY + "Received 2 death signal, shutting down workers\n",
        ["earlier", "fatal"],
    ),
}


@cases(RUNS)
def test_a_new_run_takes_evidence(text, expected):
    assert [it.effect for it in report_of(text).incidents] == expected
