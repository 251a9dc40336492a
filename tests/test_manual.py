"""The manual says what the product does."""

import re
import subprocess
import sys

import pytest
from capturing import needs_attach, needs_gdb, needs_linux
from manual import CONSOLE, RULES_PAGE, rules_page, with_real_output
from reading import ROOT, call, run

from tracetool import limits
from tracetool.diagnose.frames.roles import project_roles

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / name).read_text()


def block(name, language):
    return re.search(rf"(?s)```{language}\n(.*?)```", page(name))[1]


def test_the_readme_shows_real_output():
    readme = page("README.md")
    assert len(CONSOLE.findall(readme)) == 3
    assert with_real_output(readme) == readme


def test_the_page_of_rules_is_the_text_beside_each_rule():
    assert RULES_PAGE.read_text() == rules_page()


def test_the_python_example_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(block("docs/api.md", "python"), names)
    assert names["frame"].index == 2


def test_the_roles_example_loads(tmp_path):
    (tmp_path / "roles.toml").write_text(block("docs/roles.md", "toml"))
    roles = project_roles(tmp_path / "roles.toml")
    assert "wait-mutex" in roles.of("acme::Mutex::Lock", None, None)


def test_the_causes_example_gives_its_finding(tmp_path):
    (tmp_path / "causes.toml").write_text(block("docs/causes.md", "toml"))
    log = b"terminate called after throwing an instance of 'E'\n  what():  no seat left for mesh\n"
    done = call("parse", "--causes", tmp_path / "causes.toml", input=log)
    assert b"All seats of mesh were in use." in done.stdout


def test_the_limits_are_stated():
    values = [value for name, value in vars(limits).items() if name.startswith("MAX_")]
    assert [value for value in values if f"| {value:,} " not in page("docs/formats.md")] == []


@pytest.mark.parametrize("command", ["parse", "run", "attach", "core", "group", "demangle"])
def test_every_option_is_described(command):
    manual = "".join(path.read_text() for path in PAGES)
    options = set(re.findall(r"(?m)^  (--[\w-]+)", call(command, "--help").stdout.decode()))
    assert options
    assert [option for option in options if option not in manual] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", path.read_text())
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", prose):
        headings = re.findall(r"(?m)^#+ (.*)", (path.parent / target).read_text())
        assert anchor in [
            "",
            *(heading.lower().replace("`", "").replace(" ", "-") for heading in headings),
        ]


@needs_gdb
@needs_attach
def test_the_walk_through_solves_its_deadlock(tmp_path):
    def report_on(source):
        (tmp_path / "bank.cpp").write_text(source)
        subprocess.run(
            ["g++", "-g", "-pthread", "bank.cpp", "-o", "bank"], cwd=tmp_path, check=True
        )
        return run("run", "--timeout", 3, "--", "./bank", cwd=tmp_path)

    source = page("fixtures/programs/hangs/cycle_transfer.cpp")
    hung = report_on(source)
    assert hung.returncode == 124
    assert re.search(r"Hang: .*", page("docs/walkthrough.md"))[0] in hung.stderr.decode()
    before, after = re.findall(r"(?s)```cpp\n(.*?)```", page("docs/walkthrough.md"))
    fixed = report_on(source.replace(before, after))
    assert (fixed.returncode, fixed.stderr) == (0, b"")


@needs_linux
def test_the_walk_through_solves_its_python_hang(tmp_path):
    def report_on(source):
        (tmp_path / "prices.py").write_text(source)
        return run("run", "--timeout", 3, "--", sys.executable, "prices.py", cwd=tmp_path)

    source, shown = page("fixtures/programs/stalls/prices.py"), page("docs/walkthrough.md")
    assert re.findall(r"Hang: .*\n.*\n.*", shown)[1] in report_on(source).stderr.decode()
    fixed = report_on(source.replace(*re.findall(r"(?s)```python\n(.*?)```", shown)))
    assert (fixed.returncode, fixed.stderr) == (0, b"")
