"""Annotations, read back by the runner's rules, and the step summary."""

import re
import shutil
from collections import Counter

import pytest
import rendering
from rendering import CRASH, DEADLOCK, HEALTHY, PROGRAMS, RANKS, WARNING, run, write

STEP_LIMIT = 1_048_576
IN_DATA = {"%0D": "\r", "%0A": "\n", "%25": "%"}
IN_PROPERTY = {**IN_DATA, "%3A": ":", "%2C": ","}


def unescape(text, codes):
    return re.sub("|".join(codes), lambda match: codes[match[0]], text)


def commands(output):
    """The properties end at the first `::`, and the old form counts anywhere in a line."""
    assert "##[" not in output
    found = []
    for line in map(str.lstrip, re.split(r"[\r\n]", output)):
        if line.startswith("::"):
            head, data = line[2:].split("::", 1)
            level, _, properties = head.partition(" ")
            pairs = [pair.split("=", 1) for pair in properties.split(",")]
            values = {key: unescape(value, IN_PROPERTY) for key, value in pairs}
            assert set(values) <= {"file", "line", "title"}
            found.append({"level": level, "message": unescape(data, IN_DATA), **values})
    return found


def annotations(*arguments, **options):
    return commands(run(*arguments, "--format", "github", **options))


def test_a_crash_is_annotated_at_its_line_in_the_repository():
    [command] = annotations(CRASH, "--source", PROGRAMS / "crashes")
    assert (command["level"], command["line"]) == ("error", "9")
    assert command["file"] == "fixtures/programs/crashes/null_this.cpp"
    assert "shop::Customer::discount" in command["title"]
    assert "null-dereference" in command["message"] and "loyaltyYears_" in command["message"]
    assert rendering.primary(CRASH)["fingerprint"] in command["message"]


@pytest.mark.parametrize("root", ["workspace", "git", "working folder"])
def test_a_build_path_becomes_relative_to_the_root(tmp_path, root):
    write(tmp_path / "app" / "io.py", "def load():\n    step()\n")
    log = write(tmp_path / "build" / "a.log", rendering.traceback("bad", file="/ci/src/app/io.py"))
    options = {"cwd": tmp_path if root == "working folder" else log.parent}
    if root == "workspace":
        options["GITHUB_WORKSPACE"] = tmp_path
    if root == "git":
        (tmp_path / ".git").mkdir()
    [command] = annotations(log, **options)
    assert (command["file"], command["line"]) == ("app/io.py", "2")


@pytest.mark.parametrize("file", ["/opt/lib/io.py", "../io.py", r"C:\lib\io.py", "<string>"])
def test_a_file_outside_the_repository_is_not_named(tmp_path, file):
    [command] = annotations(write(tmp_path / "a.log", rendering.traceback("bad", file=file)))
    assert "file" not in command and "line" not in command


def test_the_primary_is_first_and_repeats_are_counted():
    found = annotations(RANKS)
    assert "truncated record" in found[0]["message"]
    [peers] = [command for command in found if "Connection closed" in command["message"]]
    assert "ranks 0, 2" in peers["message"] and "2 times" in peers["message"]


def test_only_new_failures_are_errors(tmp_path):
    known = rendering.known_file(tmp_path, CRASH)
    found = annotations(CRASH, DEADLOCK, HEALTHY, WARNING, "--known", known)
    assert Counter(command["level"] for command in found) == {"error": 1, "warning": 1, "notice": 2}
    [command] = [command for command in found if "known" in command["title"]]
    assert command["level"] == "notice" and "discount" in command["title"]


@pytest.mark.parametrize(("count", "last"), [(10, rendering.word(9)), (25, "16 others")])
def test_a_level_has_at_most_ten(tmp_path, count, last):
    found = annotations(rendering.many_failures(tmp_path, count))
    assert len(found) == 10 and last in found[-1]["title"]
    assert rendering.word(count - 1) in found[-1]["message"]


def test_a_long_message_is_cut_but_keeps_its_fingerprint(tmp_path):
    log = write(tmp_path / "a.log", rendering.traceback("bad " + "😀 " * 5000))
    [command] = annotations(log, "--full")
    assert 4000 < len(command["message"].encode("utf-16-le")) // 2 <= 4096
    assert len(command["title"].encode("utf-16-le")) // 2 <= 255
    assert command["message"].endswith(rendering.primary(log)["fingerprint"])


def test_log_text_is_no_command(tmp_path):
    found = annotations(rendering.markup_log(tmp_path), "--full")
    assert [command["level"] for command in found] == ["error", "error"]
    assert found[0]["file"] == "a,b/<i>#1 %.py"
    assert "100%0A" in found[0]["message"] and "forged" in found[1]["message"]
    rendering.assert_inert("\n".join(command["message"] + command["title"] for command in found))


@pytest.mark.parametrize("options", [[], ["--full"]])
def test_no_argument_values(tmp_path, options):
    log, summary = rendering.secret_log(tmp_path), tmp_path / "summary.md"
    [command] = annotations(log, *options, GITHUB_STEP_SUMMARY=summary)
    assert "login" in command["message"]
    assert rendering.SECRET not in command["message"] + summary.read_text()


def test_a_clean_log_has_no_annotation(tmp_path):
    summary = tmp_path / "summary.md"
    assert annotations(rendering.clean_log(tmp_path), GITHUB_STEP_SUMMARY=summary) == []
    assert "No trace found" in summary.read_text()


def test_a_loss_has_an_error_even_among_many(tmp_path):
    log = rendering.cut_log(tmp_path)
    found = annotations(log, rendering.many_failures(tmp_path, 15))
    errors = [annotation for annotation in found if annotation["level"] == "error"]
    assert len(errors) == 10 and errors[-1]["message"] == rendering.note_of(log)


@pytest.mark.parametrize("room", [STEP_LIMIT - 5, 3000, 700, 20])
def test_the_summary_is_appended_within_the_limit(tmp_path, room):
    before = "x" * (STEP_LIMIT - room)
    summary = write(tmp_path / "summary.md", before)
    shutil.copy(DEADLOCK, tmp_path / "a.log")
    run("a.log", RANKS, "--format", "github", cwd=tmp_path, GITHUB_STEP_SUMMARY=summary)
    text = summary.read_text(encoding="utf-8")
    assert text.startswith(before) and summary.stat().st_size <= STEP_LIMIT
    assert text[len(before) :].startswith("\n\n### ") if room > 20 else text == before
    assert text.count("```") % 2 == 0
