"""What the tests share: the fixtures, and ways to run the product on a text."""

import os
import subprocess
import sys
import textwrap
from contextlib import chdir
from pathlib import Path

import tracetool
from tracetool.lines import Cleaner
from tracetool.lines.documents import records
from tracetool.lines.line import Line
from tracetool.readers import GRAMMAR

ROOT = Path(__file__).parent.parent
LOGS = ROOT / "fixtures" / "logs"
COMMAND = [sys.executable, "-m", "tracetool"]
CI_VARIABLES = ("GITHUB_", "FORCE_")


def fixture(name):
    return (LOGS / f"{name}.log").read_bytes().decode()


def report_of(text):
    return tracetool.analyze(text=textwrap.dedent(text).lstrip("\n"))


def cleaned(text):
    """The lines as the readers get them."""
    lines = [Line(*line) for line in enumerate(text.splitlines(), 1)]
    return Cleaner(GRAMMAR).clean(records.unpack(lines, GRAMMAR))


def primary(report):
    return report.incidents[report.primary]


def incident_of(text):
    return primary(report_of(text))


def culprit(incident):
    at = incident.culprit
    return incident.stacks[at.stack].frames[at.frame] if at else None


def rules(incident):
    return [(finding.rule, finding.confidence) for finding in incident.findings]


def essence(report):
    """What must not depend on how a log was saved."""
    return [
        (
            incident.kind,
            incident.error,
            [(stack.format, stack.thread, stack.frames) for stack in incident.stacks],
            incident.culprit,
            rules(incident),
            incident.fingerprint,
        )
        for incident in report.incidents
    ]


def run(*args, env=None, **options):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(CI_VARIABLES)}
    environment = {**inherited, "COLUMNS": "100", **(env or {})}
    options.setdefault("input", b"")
    command = [*COMMAND, *map(str, args)]
    return subprocess.run(command, capture_output=True, env=environment, timeout=120, **options)


def invoke(*args, text="", env=None, cwd="."):
    """The command's result, without the cost of a new process."""
    from click.testing import CliRunner

    from tracetool.cli import main

    unset = dict.fromkeys(name for name in os.environ if name.startswith(CI_VARIABLES))
    environment = {**unset, "COLUMNS": "100", **(env or {})}
    with chdir(cwd):
        return CliRunner().invoke(main, list(map(str, args)), input=text, env=environment)


def call(*args, input=b"", **options):
    """What `run` gives, in this process: for tests that need no real stream, signal or child."""
    done = invoke(*args, text=input, **options)
    return subprocess.CompletedProcess(args, done.exit_code, done.stdout_bytes, done.stderr_bytes)
