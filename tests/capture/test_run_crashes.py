"""`run` on commands that crash or are killed, and how their status decides the outcome."""

import os
import resource
import signal
import subprocess

import pytest
from capturing import (
    DEBUG,
    TRACETOOL,
    blamed,
    build,
    findings,
    needs_gdb,
    primary,
    python,
    ran,
    scene,
    started,
    tracetool,
    until,
    with_only,
)

from tracetool.capture.dump import procfs

pytestmark = needs_gdb
MOST = resource.getrlimit(resource.RLIMIT_CORE)[1]
needs_cores = pytest.mark.skipif(
    not procfs.read("sys/kernel/core_pattern").startswith("core") or MOST != resource.RLIM_INFINITY,
    reason="the kernel writes no core to the working folder",
)
WITH_CORES = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_CORE, (MOST, MOST))}
CRASHES = [
    ("thread", 139, "record", "Segmentation fault", ["null-dereference"]),
    ("reraise", 139, "record", "Segmentation fault", ["null-dereference"]),
    ("throw", 134, "reserve", "9 of 8 seats", []),
    ("free", 134, "release", "double free", ["heap-corruption"]),
]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build("capture/crashes", tmp_path_factory.mktemp("crashes"), DEBUG)[0]


def essence(incident):
    return incident["kind"], blamed(incident)["name"], findings(incident), incident["fingerprint"]


@pytest.mark.parametrize(("how", "status", "function", "message", "rules"), CRASHES)
def test_a_crash_of_a_descendant_is_one_incident(
    tmp_path, program, how, status, function, message, rules
):
    shell = ["sh", "-c", '"$@"; exit $?', "sh", program, how]
    done, report = ran(tmp_path, "--catch", "--save", "dump.log", "--", *shell)
    (incident,) = report["incidents"]
    assert (done.returncode, report["outcome"]) == (status, "failed")
    assert (blamed(incident)["name"], [rule for rule, _ in findings(incident)]) == (function, rules)
    assert message in incident["error"]["message"]
    assert incident["error"]["type"] == ("OverQuota" if how == "throw" else None)
    assert (b"at address 0x8" in done.stderr) == (status == 139)
    saved = tracetool("parse", "--format", "json", "dump.log", cwd=tmp_path)
    assert essence(primary(saved.stdout)) == essence(incident)


@needs_cores
@pytest.mark.parametrize("how", ["thread", "throw", "free"])
def test_a_core_is_read_and_says_what_the_live_crash_does(tmp_path, program, how):
    (live,) = ran(tmp_path, "--catch", program, how)[1]["incidents"]
    (found,) = ran(tmp_path, program, how, **WITH_CORES)[1]["incidents"]
    (core,) = tmp_path.glob("core*")
    later = primary(tracetool("core", "--format", "json", program, core).stdout)
    assert essence(found) == essence(later) == essence(live)
    # That core is not of a later run.
    assert ran(tmp_path, program, how)[1]["incidents"][0]["stacks"] == []


def test_a_handled_fault_passes(tmp_path, program):
    done, report = ran(tmp_path, "--catch", program, "handled")
    assert (done.returncode, done.stderr) == (0, b"")
    assert (report["outcome"], report["incidents"]) == ("finished", [])


def test_a_crash_that_the_command_outlives_did_not_fail_it(tmp_path, program):
    done, report = ran(tmp_path, "--catch", "sh", "-c", '"$0" thread; "$0" free; true', program)
    assert (done.returncode, report["outcome"]) == (0, "finished")
    assert [(incident["effect"], blamed(incident)["name"]) for incident in report["incidents"]] == [
        ("survived", "record"),
        ("survived", "release"),
    ]


@pytest.mark.parametrize("way", ["--catch", pytest.param("core", marks=needs_cores)])
def test_a_python_crash_shows_its_line_without_gdb(tmp_path, way):
    options, more = (["--catch"], {}) if way == "--catch" else ([], WITH_CORES)
    bare = with_only([], tmp_path)
    done, report = ran(tmp_path, "--stacks", *options, *scene("null_string"), env=bare, **more)
    (incident,) = report["incidents"]
    assert (done.returncode, incident["error"]["signal"]) == (139, "SIGSEGV")
    merged = [stack for stack in incident["stacks"] if stack["format"] == "pystack"]
    assert "null_string" in [frame["name"] for frame in merged[0]["frames"]]


def test_a_traced_command_can_be_stopped_and_still_meets_its_limit(tmp_path):
    options = ["--catch", "--idle", "1", "--report", "json:report.json"]
    script = "echo $$; while [ ! -e stopped ]; do echo; sleep 0.05; done; exec sleep 3600"
    with started([*TRACETOOL, "run", *options, "sh", "-c", script], cwd=tmp_path) as run:
        pid = int(run.stdout.readline())
        os.killpg(run.pid, signal.SIGSTOP)
        until(lambda: procfs.process(pid).state in "tTD")
        (tmp_path / "stopped").touch()
        os.killpg(run.pid, signal.SIGCONT)
        run.communicate()
    incident = primary((tmp_path / "report.json").read_text())
    assert (run.returncode, incident["kind"], procfs.process(pid)) == (124, "hang", None)
    assert incident["stacks"][0]["frames"]


@pytest.mark.parametrize(
    ("code", "outcome", "effects"),
    [
        ("raise SystemExit(3)", "failed", ["fatal"]),
        ("pass", "finished", []),
        (
            "import traceback\ntry: 1/0\nexcept Exception: traceback.print_exc()",
            "finished",
            ["survived"],
        ),
        ("import os; os.kill(os.getpid(), 9)", "failed", ["fatal"]),
    ],
)
def test_the_exit_status_decides_the_outcome(tmp_path, code, outcome, effects):
    _, report = ran(tmp_path, *python(code))
    assert (report["outcome"], [incident["effect"] for incident in report["incidents"]]) == (
        outcome,
        effects,
    )


@pytest.mark.parametrize(("kills", "expected"), [(4, [("out-of-memory", "certain")]), (3, [])])
def test_a_kill_is_checked_against_the_cgroup(tmp_path, kills, expected):
    """The counters are plain files: a real kill for memory may end the whole container."""
    (tmp_path / "memory").mkdir()
    counters = ["memory.events", "memory/memory.oom_control"]
    for name in counters:
        (tmp_path / name).write_text("oom_kill_disable 0\noom_kill 3\n")
    redirect = "import pathlib, tracetool.capture.run.cgroup as it; it.ROOT = pathlib.Path(); "
    script = f"echo oom_kill {kills} | tee {' '.join(counters)}; kill -9 $$"
    arguments = ["run", "--report", "json:report.json", "sh", "-c", script]
    done = subprocess.run([*python(redirect + TRACETOOL[-1]), *arguments], cwd=tmp_path)
    incident = primary((tmp_path / "report.json").read_text())
    assert (done.returncode, findings(incident)) == (137, expected)
