"""Logs that end without a trace."""

import pytest
from job_logs import EXITED, WORK, shown
from reading import primary, report_of, rules

SUMMARY = "".join(f"region {n} took 3 seconds\n" for n in range(60))
UNKNOWN = "The log does not say how the job ended."


def test_a_closing_complaint_is_quoted_but_is_no_failure():
    log = WORK + "the export failed for mesh 4\nremoving the scratch folder\n"
    assert (report_of(log).outcome, report_of(log).incidents) == ("unknown", [])
    assert shown(log).endswith("speaks of an error (line 6): the export failed for mesh 4")


@pytest.mark.parametrize(
    "log",
    [
        "the export failed\n" + WORK,
        "the export failed\n" + SUMMARY,
        "the export failed\n10:30:16 INFO exported by the other route\n",
        "ld: warning: the search failed\n",
        "the optional plugin was not found\n",
        "Shards that failed to load : 0\n",
        "validation error: 0.031\n",
    ],
)
def test_a_complaint_that_is_mild_or_was_outlived_is_not_called_an_error(log):
    assert "how the job ended. Its last line: " in shown(log)


def test_a_script_that_gives_up_may_print_a_long_summary():
    said = "error: the restart file is empty\necho we abort\nwe abort here\n"
    log = f"+ echo an error follows\n{said}{SUMMARY}"
    assert shown(log).startswith("Failed: error: the restart file is empty")


def test_a_measured_error_does_not_explain_an_exit():
    report = report_of("the fit is done, top1_error: 12.50\n" + EXITED)
    assert primary(report).error.message == "srun reports exit status 1"


@pytest.mark.parametrize("line", ["error: 0.5 is not a count", "the set-up failed on device: 0"])
def test_a_complaint_with_a_number_explains_an_exit(line):
    assert primary(report_of(f"{line}\n{EXITED}")).error.message == line


def test_a_known_complaint_did_not_end_a_job_that_logged_on():
    log = "cannot write the profile: Permission denied\n"
    below = "10:30:16 INFO the solver begins\n"
    outcomes = [report_of(text).outcome for text in (log, log + below, log + below + EXITED)]
    assert outcomes == ["failed", "unknown", "failed"]
    told = report_of(log + below + "tracetool: the command exited with status 3\n")
    assert rules(primary(told)) == [("permission-denied", "likely")]


def test_a_complaint_at_the_fatal_level_is_a_failure():
    report = report_of("no access: Permission denied\nFATAL: the image cannot be mounted\n")
    assert (report.outcome, primary(report).error.message) == (
        "failed",
        "the image cannot be mounted",
    )
    assert report_of("CRITICAL: the best score is 0.93\n").incidents == []


def test_ninja_needs_no_exit_status():
    error = "mesh.cc:12:3: error: 'cells' was not declared in this scope"
    log = f"FAILED: mesh.o\n{error}\n[8/9] Building CXX object io.o\n"
    report = report_of(log + "ninja: build stopped: subcommand failed.\n")
    assert (report.outcome, primary(report).error.message) == ("failed", error)
    assert report_of(log + WORK).outcome == "unknown"


def test_an_srun_that_aborts_is_no_crash_of_the_program():
    said = "srun: fatal: Can not execute ./solver"
    report = report_of(f"{said}\njob.sh: line 9: 4120 Aborted                 srun ./solver\n")
    assert [incident.error.message for incident in report.incidents] == [said]


def test_aprun_tells_how_its_application_ended():
    crash = report_of("Application 4120 exit signals: Segmentation fault\n")
    assert (crash.outcome, primary(crash).error.signal) == ("failed", "SIGSEGV")
    status = report_of("Application 4120 exit codes: 3\n")
    assert primary(status).error.message == "aprun reports exit status 3"
    killed = report_of(
        "[NID 00012] 2026-03-05 10:30:16 Apid 4120: OOM killer terminated this process.\n"
        "Application 4120 exit signals: Killed\n"
    )
    assert [rules(incident) for incident in killed.incidents] == [[("out-of-memory", "certain")]]


def test_a_repeated_last_line_is_shown_once():
    log = "opening the mesh\n" + "waiting for the lock\n" * 9 + "Killed\n"
    assert "Its last lines: 1 opening the mesh 10 waiting for the lock Why" in shown(log)


def test_a_log_with_only_a_warning_says_so():
    log = (
        "Exception ignored in: <function Pool.__del__ at 0x7f0000001000>\n"
        'Traceback (most recent call last):\n  File "pool.py", line 7, in __del__\nOSError: busy\n'
    )
    assert shown(log).startswith(f"{UNKNOWN} What follows was only a warning. OSError: busy")


@pytest.mark.parametrize(
    ("said", "message"),
    [
        ("FATAL ERROR: the mesh is empty\nbye\n", "FATAL ERROR: the mesh is empty"),
        ("Fatal error:\nthe mesh is empty\nbye\n", "Fatal error:\nthe mesh is empty"),
        ("Error in solve (1):\nno root\n%%%%\nstopping ...\n", "Error in solve (1):\nno root"),
        ("ERROR: Illegal fix (../fix.cpp:14)\nLast command: fix\n", "Illegal fix (../fix.cpp:14)"),
        ("cannot open mesh.h5. Exiting.\n", "cannot open mesh.h5. Exiting."),
        ("*** Fatal Error ***\n", "*** Fatal Error ***"),
    ],
)
def test_a_closing_fatal_error_is_a_failure_without_an_exit(said, message):
    report = report_of(WORK + said)
    assert (report.outcome, primary(report).error.message) == ("failed", message)


@pytest.mark.parametrize(
    "log",
    [
        "non fatal error: the cache is cold\n",
        "fatal error handler installed\n",
        "ERROR: no cache (cache.cpp:14)\nwrote a table\nwrote a plot\n",
        "the validation error has not improved, stopping.\n",
        "the upload failed, so we are not exiting\n",
        "the upload failed\n" + "wrote a table\n" * 5 + "exiting\n",
        "FATAL ERROR: the mesh is empty\n" + WORK,
    ],
)
def test_other_talk_of_fatal_errors_is_no_failure(log):
    assert report_of(log).incidents == []


def test_a_launchers_bare_exit_status_is_explained_by_its_workers_last_line():
    log = (
        "fit.py: error: unrecognized arguments: 21\nTraceback (most recent call last):\n"
        '  File "/v/torch/distributed/launch.py", line 340, in <module>\n'
        '  File "/v/torch/distributed/launch.py", line 301, in sigkill_handler\n'
        "subprocess.CalledProcessError: Command '['fit.py']' returned non-zero exit status 2.\n"
    )
    assert rules(primary(report_of(log))) == [("bad-arguments", "certain")]


def test_a_closing_line_is_quoted_despite_a_last_zero():
    said = "failed to open mesh.xml at 0:0"
    assert shown(f"{WORK}{said}\n").endswith(f"speaks of an error (line 6): {said}")


@pytest.mark.parametrize(("time", "outcome"), [("", "failed"), ("10:30:16 ", "unknown")])
def test_an_error_as_the_last_word_is_a_failure_unless_a_server_may_have_logged_it(time, outcome):
    log = f"{WORK}{time}ERROR: the tree is empty\n"
    assert report_of(log).outcome == outcome
    assert "the tree is empty" in shown(log)
