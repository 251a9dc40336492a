"""The parts of the manual that the product writes. `python tests/manual.py` rewrites them."""

import re
import shlex
import textwrap

from reading import ROOT, call

from tracetool.diagnose.rules import all_rules

CONSOLE = re.compile(r"(?ms)^```console\n(.*?)^```")
RULES_PAGE = ROOT / "docs" / "rules.md"
RULES_INTRODUCTION = """\
# Rules

`tracetool explain RULE` prints the same text. A deadlock gets only its most specific rule. A rule
with several fixes has several [known causes](causes.md), and a report gives the one that fits.

| confidence | means |
| --- | --- |
| `certain` | the log proves it; for a deadlock, the owners of the locks were read |
| `likely` | the stacks show it, and no thread that could end it is at work |
| `possible` | the log cannot decide. Short of a time limit, a dump then passes `--check` |
"""


def rules_page():
    parts = [RULES_INTRODUCTION]
    for rule in all_rules():
        texts = (
            rule.meaning,
            f"Confirm: {rule.confirm}",
            *(f"Fix: {advice}" for advice in rule.advice),
        )
        parts.append(f"## {rule.name}\n")
        parts += [textwrap.fill(text, 100, break_on_hyphens=False) + "\n" for text in texts]
    return "\n".join(parts)


def output_of(command):
    program, *args = shlex.split(command)
    if program == "cat":
        return (ROOT / args[0]).read_text().rstrip() + "\n"
    return call(*args, cwd=ROOT).stdout.decode()


def with_real_output(page):
    def rerun(block):
        commands = re.findall(r"(?m)^\$ (.*)", block[1])
        return (
            "```console\n"
            + "\n".join(f"$ {command}\n{output_of(command)}" for command in commands)
            + "```"
        )

    return CONSOLE.sub(rerun, page)


if __name__ == "__main__":
    RULES_PAGE.write_text(rules_page())
    readme = ROOT / "README.md"
    readme.write_text(with_real_output(readme.read_text()))
