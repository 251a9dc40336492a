"""Runs the steps of docs/ci.md, as the page prints them, on a real project that fails."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest
from capturing import PATIENCE, PROGRAMS, needs_gdb, primary, tracetool

yaml = pytest.importorskip("yaml", reason="needs PyYAML")

PAGE = (Path(__file__).parent.parent / "docs" / "ci.md").read_text()
TOOLS = Path(sys.executable).parent
CTEST_FAILED = 8
PROJECT = """\
cmake_minimum_required(VERSION 3.20)
project(demo CXX)
enable_testing()
add_executable(buffer buffer.cpp)
"""
TRAINING = """\
import os
def load_batch():
    if os.environ["SLURM_PROCID"] == "2":
        raise ValueError("truncated record")
load_batch()
"""
# What Slurm 22.05's srun prints with the recipes' options, for machines with no Slurm. `--output`
# takes the tasks' streams and the step daemon's line. srun's own lines go to its standard error.
SRUN = """\
#!/bin/bash
exec 3>&2
while [[ $1 == --* ]]; do [[ $1 == --output=* ]] && exec >>"${1#*=}" 2>&1; shift; done
cancelled() {
  echo "0: slurmstepd-n1: error: *** STEP 7.0 ON n1 CANCELLED AT 2026-03-05T10:00:01$1 ***" >&2
}
for task in 0 1 2 3; do
  status=$(SLURM_PROCID=$task "$@" >out 2>err; echo $?) 2>/dev/null
  sed "s/^/$task: /" out
  sed "s/^/$task: /" err >&2
  case $status in
    0) continue ;;
    139) echo "srun: error: n1: task $task: Segmentation fault" >&3 ;;
    143)
      echo "srun: Job step aborted: Waiting up to 32 seconds for job step to finish." >&3
      cancelled "$REASON"
      echo "srun: error: n1: tasks 0-3: Terminated" >&3
      exit 143 ;;
    *) echo "srun: error: n1: task $task: Exited with exit code $status" >&3 ;;
  esac
  echo "srun: launch/slurm: _step_signal: Terminating StepId=7.0" >&3
  cancelled
  echo "srun: error: n1: task 3: Terminated" >&3
  exit "$status"
done
"""
RESET = "raise ConnectionResetError(104, 'Connection reset by peer')"
SURVIVES = f"""\
import sys, traceback
def fetch():
    try:
        {RESET}
    except OSError:
        traceback.print_exc()
fetch()
for step in range(40):
    print(f"step {{step}} loss 0.5", file=sys.stderr)
exit(1)
"""
KILLS_ITSELF = "import os; os.kill(os.getpid(), {})"

needs_cmake = pytest.mark.skipif(
    not (shutil.which("cmake") and shutil.which("g++")), reason="needs cmake and g++"
)
either_way = pytest.mark.parametrize("fails", [True, False], ids=["failing", "passing"])


def blocks(heading, language):
    section = PAGE.split(f"\n## {heading}")[1].split("\n## ")[0]
    return re.findall(rf"^```{language}\n(.*?)^```", section, re.MULTILINE | re.DOTALL)


def shell(script, *command, **variables):
    """CI runners stop a script at its first error, and do not set pipefail."""
    environment = os.environ | {"PATH": f"{TOOLS}:{os.environ['PATH']}"} | variables
    return subprocess.run(
        [*(command or ("bash", "-e")), "-c", script],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE * 3,
    )


def offline(steps):
    return [step for step in steps if "pip install" not in step and "apt-get" not in step]


def make_project(fails, tests="add_test(NAME buffer COMMAND buffer)\n"):
    source = (PROGRAMS / "crashes" / "failed_assert.cpp").read_text()
    Path("buffer.cpp").write_text(source if fails else "int main() {}\n")
    Path("CMakeLists.txt").write_text(PROJECT + tests)


def assert_junit(path, fails):
    report = ElementTree.parse(path)
    failures = [
        element.get("message") for element in report.iter() if element.tag in ("failure", "error")
    ]
    assert ["empty buffer" in failure for failure in failures] == [True] * fails
    assert report.find(".//testcase") is not None


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflow_passes_actionlint():
    Path("tests.yml").write_text(blocks("GitHub Actions", "yaml")[0])
    result = shell("actionlint tests.yml")
    assert (result.returncode, result.stdout) == (0, "")


@needs_cmake
@either_way
def test_github_actions(fails, tmp_path):
    make_project(fails)
    steps = yaml.safe_load(blocks("GitHub Actions", "yaml")[0])["jobs"]["test"]["steps"]
    variables = {"GITHUB_STEP_SUMMARY": "summary.md", "GITHUB_WORKSPACE": str(tmp_path)}
    results = [
        shell(script, **variables)
        for script in offline(step["run"] for step in steps if "run" in step)
    ]
    assert [result.returncode for result in results] == [0, CTEST_FAILED * fails]
    assert ("::error file=buffer.cpp,line=9," in results[-1].stderr) == fails
    for path in "summary.md", steps[-1]["with"]["path"]:
        assert ("empty buffer" in Path(path).read_text()) == fails


@needs_cmake
@either_way
def test_gitlab(fails):
    make_project(fails)
    job = yaml.safe_load(blocks("GitLab", "yaml")[0])["test"]
    result = shell("\n".join(offline(job["before_script"] + job["script"])))
    assert result.returncode == CTEST_FAILED * fails
    assert_junit(job["artifacts"]["reports"]["junit"], fails)
    assert ("empty buffer" in Path(job["artifacts"]["paths"][0]).read_text()) == fails


@needs_cmake
@either_way
def test_jenkins(fails):
    make_project(fails)
    os.mkdir(".tools")
    os.symlink(TOOLS, ".tools/bin")
    [pipeline] = blocks("Jenkins", "groovy")
    steps = [step for _, step in re.findall(r"sh ('''|')(.*?)\1", pipeline, re.DOTALL)]
    results = [shell(step, "/bin/sh", "-xe") for step in offline(steps)]
    assert [result.returncode for result in results] == [0, 0, CTEST_FAILED * fails]
    assert "Total Test time" in results[-1].stdout
    assert_junit(re.search(r"testResults: '(.*?)'", pipeline)[1], fails)


@needs_cmake
@needs_gdb
def test_ctest():
    shutil.copy(PROGRAMS / "hangs" / "cycle_transfer.cpp", "bank.cpp")
    tests = """
        add_executable(bank bank.cpp)
        target_link_libraries(bank pthread)
        add_test(NAME buffer COMMAND buffer)
        add_test(NAME bank COMMAND bank)
        set_tests_properties(bank PROPERTIES TIMEOUT 15)
    """
    make_project(True, textwrap.dedent(tests))
    assert shell("cmake -B build -DCMAKE_BUILD_TYPE=Debug && cmake --build build").returncode == 0
    assert shell(blocks("ctest", "sh")[0]).returncode == CTEST_FAILED
    cases = ElementTree.parse("crashes.xml").findall(".//testcase[failure]")
    names = {case.get("name").partition(":")[0]: case.findtext("failure") for case in cases}
    assert "lock-cycle" in names["bank"] and "empty buffer" in names["buffer"]


@pytest.fixture
def slurm(tmp_path):
    """A function that runs a batch script around a program."""
    for name, text in (("srun", SRUN), ("scontrol", '#!/bin/sh\necho "$@"')):
        Path(name).write_text(text)
        Path(name).chmod(0o755)
    Path("retry.jq").write_text(blocks("Requeue", "jq")[0])

    def batch(script, program, **variables):
        Path("train.py").write_text(program)
        path = f"{tmp_path}:{TOOLS}:{os.environ['PATH']}"
        return shell(script, "bash", SLURM_JOB_ID="7", PATH=path, **variables)

    return batch


def test_the_pipe_keeps_the_status():
    pipe = re.search(r"`(set -o pipefail;.*?)`", PAGE)[1]
    result = shell(pipe.replace("ctest", "(echo working; exit 3)"), "bash")
    assert (result.returncode, result.stdout) == (3, "working\n")


def test_slurm(slurm):
    result = slurm(blocks("Slurm", "sh")[0], TRAINING)
    assert result.returncode == 1 and "truncated record" in result.stdout
    assert primary(Path("job-7.json").read_text())["origin"] == "rank2"


def test_slurm_names_a_crash_that_only_srun_saw(slurm):
    assert slurm(blocks("Slurm", "sh")[0], KILLS_ITSELF.format(11)).returncode == 139
    assert primary(Path("job-7.json").read_text())["error"]["signal"] == "SIGSEGV"


def test_slurm_reports_the_time_limit_of_the_step(slurm):
    [script] = blocks("Slurm", "sh")
    job_minutes, step_minutes = map(int, re.findall(r"--time=(\d+)", script))
    assert step_minutes < job_minutes
    slurm(script, KILLS_ITSELF.format(15), REASON=" DUE TO TIME LIMIT")
    assert primary(Path("job-7.json").read_text())["findings"][0]["rule"] == "time-limit"


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
@pytest.mark.parametrize(
    ("program", "status", "is_retried"),
    [
        pytest.param(RESET, 1, True, id="reset"),
        pytest.param("raise KeyError('label')", 1, False, id="bug"),
        pytest.param(KILLS_ITSELF.format(11), 139, False, id="crash"),
        pytest.param(KILLS_ITSELF.format(15), 143, False, id="cancel"),
        pytest.param(SURVIVES, 1, False, id="survived"),
    ],
)
def test_only_a_failure_that_a_rerun_can_mend_is_retried(slurm, program, status, is_retried):
    [script] = blocks("Requeue", "sh")
    result = slurm(script, program)
    assert (result.returncode, "requeue 7" in result.stdout) == (status, is_retried)
    assert "requeue 7" not in slurm(script, program, SLURM_RESTART_COUNT="3").stdout
    [script] = yaml.safe_load(blocks("Requeue", "yaml")[0])["train"]["script"]
    assert shell(script, "bash").returncode == (75 if is_retried else 1)


def test_known_failures_and_shards():
    accept, check = blocks("Fail only on new failures", "sh")
    [merge] = blocks("Merge shards", "sh")
    logs = PROGRAMS.parent / "logs" / "crashes"
    os.mkdir("old-logs")
    os.mkdir("reports")
    shutil.copy(logs / "null_this.live.log", "old-logs")
    assert shell(accept).returncode == 0
    for shard, (log, status) in enumerate([("null_this.core.log", 0), ("bad_alloc.live.log", 1)]):
        shutil.copy(logs / log, "test.log")
        tracetool("parse", "test.log", "--report", f"json:reports/shard-{shard}.json")
        assert (shell(check).returncode, shell(merge).returncode) == (status, status)
    old, new = Path("failures.md").read_text().splitlines()[-2:]
    assert "**known**" in old and "shard-0.json" in old
    assert "**known**" not in new and "bad_alloc" in new and "shard-1.json" in new


def test_the_json_example_has_the_real_keys():
    def keys(output):
        return [
            list(fields) for fields in (output, output["groups"][0], output["groups"][0]["seen"][0])
        ]

    log = PROGRAMS.parent / "logs" / "crashes" / "null_this.live.log"
    real = tracetool("group", log, "--format", "json").stdout
    assert keys(json.loads(blocks("Merge shards", "json")[0])) == keys(json.loads(real))
