"""Logs as people save them, and what is said of input that cannot be read."""

import csv
import gzip
import html
import io
import json
import pickle
import sys
import tarfile
import zipfile
from xml.sax.saxutils import escape, quoteattr

import pytest
from reading import LOGS, essence, fixture, invoke, primary, report_of
from scanning import large_from, without_shortcuts

import tracetool
from tracetool import limits, pipeline
from tracetool import readers as formats
from tracetool.readers.native import rust

PYTHON, NATIVE = fixture("python/chained"), fixture("torch/check")
DUMPS = LOGS / "jobs" / "flight_recorder"
BINARY = b"\x7fELF\2\1\1\0" + bytes(range(256)) * 4 + b"\nFatal Python error: %s\nAborted\n"


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(members, compression=""):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in members.items():
            content = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


ARCHIVES = {
    "zip": zipped,
    "tar": tarred,
    "tar.gz": lambda members: tarred(members, "gz"),
    "tar.xz": lambda members: tarred(members, "xz"),
}
each_archive = pytest.mark.parametrize("pack", ARCHIVES.values(), ids=list(ARCHIVES))


def read(data):
    return tracetool.analyze(io.BytesIO(data.encode() if isinstance(data, str) else data))


def errors(report):
    return [(incident.error.type, incident.error.message) for incident in report.incidents]


def assert_reads_as(report, text):
    plain = tracetool.analyze(text=text)
    assert (essence(report), errors(report)) == (essence(plain), errors(plain))


@each_archive
def test_members_are_like_a_folders_files_and_are_not_written(pack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    members = {"a/fit.log": PYTHON, "b/app": BINARY, "b/run.log.gz": gzip.compress(NATIVE.encode())}
    (tmp_path / "logs").write_bytes(pack(members))
    report = tracetool.analyze("logs")
    assert [incident.source.path for incident in report.incidents] == [
        "logs/a/fit.log",
        "logs/b/run.log.gz",
    ]
    assert [incident.error.type for incident in report.incidents] == ["KeyError", "c10::Error"]
    assert report.notes == []
    assert [path.name for path in tmp_path.iterdir()] == ["logs"]


def test_archives_nest_up_to_the_limit():
    nested = zipped({"b.tgz": tarred({"c.zip": zipped({"fit.log": PYTHON})}, "gz")})
    assert primary(read(nested)).source.path == "<stream>/b.tgz/c.zip/fit.log"
    with pytest.raises(OSError, match="nested over 3 deep"):
        read(tarred({"a.zip": nested}))


@pytest.mark.parametrize(
    ("limit", "value", "says"),
    [
        ("MAX_MEMBERS", 2, "holds over 2 files"),
        ("MAX_UNPACKED_BYTES", 20_000, "unpacks to over 20,000 bytes"),
        ("MAX_ZIP_BYTES", 100, "zip of over 100 bytes"),
    ],
)
def test_a_limit_is_named_and_exits_2(limit, value, says, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    result = invoke("parse", text=zipped({f"{n}.log": "fine\n" * 2_000 for n in range(3)}))
    assert result.exit_code == 2
    assert says in result.stderr


def test_a_cut_off_tar_gives_its_start_and_cannot_pass_as_clean():
    data = tarred({"a.log": PYTHON, "b.log": "fine\n" * 9_000})[:20_000]
    report = read(data)
    assert primary(report).error.type == "KeyError"
    assert "cut off" in report.notes[0]
    assert invoke("parse", "--check", text=tarred({"b": "fine\n" * 9_000})[:20_000]).exit_code == 2


def test_a_cut_off_zip_is_refused():
    with pytest.raises(OSError, match="cut off or damaged"):
        read(zipped({"a.log": PYTHON})[:-30])


@each_archive
def test_an_unreadable_member_costs_no_other(pack):
    data = pack({"a.zip": zipped({"fit.log": PYTHON})[:-30], "b.log": NATIVE})
    result = invoke("parse", text=data)
    assert "c10::Error" in result.stdout
    assert "a.zip" in result.output and "cut off" in result.output


def test_binaries_in_a_folder_are_skipped_and_one_that_is_named_is_refused(tmp_path):
    (tmp_path / "app").write_bytes(BINARY)
    (tmp_path / "fit.log").write_text(PYTHON)
    assert_reads_as(tracetool.analyze(tmp_path), PYTHON)
    result = invoke("parse", tmp_path / "app")
    assert result.exit_code == 2
    assert "binary file" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_without_a_mark_is_read_also_in_a_large_log(encoding):
    padding = "epoch 3 loss 0.4\n" * 20_000
    assert_reads_as(read(PYTHON.encode(encoding)), PYTHON)
    assert errors(read((padding + PYTHON + padding).encode(encoding))) == errors(read(PYTHON))


def test_a_log_with_only_crs_has_the_line_numbers_that_an_editor_shows():
    log = "epoch 3\n" * 9 + PYTHON
    assert read(log.replace("\n", "\r")) == read(log)


def stamped(text):
    lines = enumerate(text.splitlines())
    return [(f"2026-03-05T10:30:16.{n:03}Z", line) for n, line in lines]


def as_csv(rows, header, **options):
    csv.writer(text := io.StringIO(), **options).writerows([header, *rows])
    return text.getvalue()


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


DOCUMENTS = {
    "json string": lambda text: json.dumps({"job": 7, "stderr": text}),
    "json indented": lambda text: json.dumps({"job": {"steps": [{"out": text}]}}, indent=2),
    "json list of lines": lambda text: json.dumps(text.splitlines()),
    "json records": lambda text: json.dumps(
        {"events": [{"timestamp": time, "payload": line} for time, line in stamped(text)]}
    ),
    "json newest first": lambda text: json.dumps(
        [{"timestamp": time, "textPayload": line} for time, line in stamped(text)[::-1]], indent=1
    ),
    "json lines": lambda text: json_lines(
        {"ts": time, "host": "a node", "zeile": line} for time, line in stamped(text)
    ),
    "json lines nested": lambda text: json_lines(
        {"record": {"data": line}} for line in text.splitlines()
    ),
    "json lines of a logger": lambda text: json_lines(
        [{"level": "INFO", "msg": "up"}, {"level": "ERROR", "msg": "down", "exc_info": text}]
    ),
    "csv": lambda text: as_csv(stamped(text), ["@timestamp", "@message"]),
    "csv newest first": lambda text: as_csv(stamped(text)[::-1], ["Date", "Content"]),
    "csv of one cell": lambda text: as_csv([["7", text]], ["job", "log"]),
    "csv from a spreadsheet": lambda text: "\ufeff" + as_csv(stamped(text), ["time", "message"]),
    "csv with semicolons": lambda text: as_csv(stamped(text), ["time", "message"], delimiter=";"),
    "csv with tabs": lambda text: as_csv(stamped(text), ["time", "message"], delimiter="\t"),
    "csv with sep": lambda text: "sep=,\r\n" + as_csv(stamped(text), ["time", "message"]),
    "csv with a title": lambda text: (
        "Job 7, all pods\n\n" + as_csv(stamped(text), ["time", "message"])
    ),
    "csv with a cut row": lambda text: as_csv(stamped(text), ["time", "message"]) + "2026-03-05T1",
    "csv with empty rows": lambda text: as_csv([(), *stamped(text), ()], ["time", "message"]),
    "csv without quotes": lambda text: (
        "time,message\n" + "".join(f"{a},{b}\n" for a, b in stamped(text))
    ),
    "table above a log": lambda text: f"time,loss,rate\n1,0.4,3e-4\n{text}",
    "json above a log": lambda text: (
        json.dumps({"rate": 3e-4, "layers": [1, 2]}, indent=1) + f"\n{text}"
    ),
    "json in a fence": lambda text: f"```json\n{json.dumps(text.splitlines(), indent=1)}\n```\n",
    "json objects from jq": lambda text: "\n".join(
        json.dumps({"msg": line}, indent=1) for line in text.splitlines()
    ),
    "html pre": lambda text: (
        "<!DOCTYPE html><html><script>alert('Segmentation fault')</script>"
        f"<pre class=console>{html.escape(text)}</pre></html>"
    ),
    "html divs": lambda text: (
        "<html><body>"
        + "".join(f"<div><span>{html.escape(line)}</span></div>" for line in text.splitlines())
    ),
    "html breaks": lambda text: (
        "<html><body>"
        + "<br>\n".join(html.escape(line).replace("  ", "&nbsp; ") for line in text.splitlines())
    ),
}


@pytest.mark.parametrize("text", [PYTHON, NATIVE], ids=["python", "native"])
@pytest.mark.parametrize("form", DOCUMENTS)
def test_a_document_reads_as_its_text(form, text):
    assert_reads_as(read(DOCUMENTS[form](text)), text)


@pytest.mark.parametrize("form", DOCUMENTS)
def test_a_large_document_reads_the_same_when_it_is_scanned(form):
    padding = "".join(f"épreuve {number} done\n" for number in range(480))
    document = DOCUMENTS[form](padding + PYTHON + padding)
    with without_shortcuts():
        whole = read(document)
    with large_from(1_000):
        assert read(document) == whole
    assert errors(whole) == errors(read(padding + PYTHON + padding))


def test_a_cut_off_document_is_not_reported_as_clean():
    text = json.dumps({"job": 7, "stderr": PYTHON + "fine\n" * 9}, indent=2)[:-20]
    assert invoke("parse", "--check", text=text).exit_code != 0


def test_a_notebooks_outputs_are_read_and_its_code_is_not():
    shown = fixture("python/ipython")
    error = {"output_type": "error", "ename": "ValueError", "traceback": shown.split("\n\n")}
    cells = [
        {"cell_type": "markdown", "source": NATIVE.splitlines(True)},
        {"cell_type": "code", "source": ["print('Segmentation fault')"], "outputs": [error]},
        {"cell_type": "code", "outputs": [{"name": "stderr", "text": PYTHON.splitlines(True)}]},
    ]
    text = json.dumps({"cells": cells, "nbformat": 4}, indent=1)
    first, second = read(text).incidents
    assert (first.error.type, second.error.type) == ("ZeroDivisionError", "KeyError")
    assert "ZeroDivisionError" in text.splitlines()[first.source.first_line - 1]


def junit(*cases):
    return (
        f'<?xml version="1.0"?>\n<testsuites><testsuite>{"".join(cases)}</testsuite></testsuites>'
    )


def case(name, inside=""):
    return f'<testcase classname="cart" name={quoteattr(name)}>{inside}</testcase>\n'


def test_junit_xml_gives_each_failed_test_its_name():
    report = read(
        junit(
            case("passes[KeyError: 'x']"),
            case("python", f'<failure message="KeyError">{escape(PYTHON)}</failure>'),
            case("native", f"<error/><system-err><![CDATA[{NATIVE}]]></system-err>"),
            case("silent", '<failure message="expected 12, got 7"/>'),
            case("skipped", "<skipped/>"),
        )
    )
    assert [
        (incident.test, incident.error.type, incident.effect) for incident in report.incidents
    ] == [
        ("cart.python", "KeyError", "fatal"),
        ("cart.native", "c10::Error", "fatal"),
        ("cart.silent", "Failure", "fatal"),
    ]
    assert report.incidents[2].error.message == "expected 12, got 7"


@pytest.mark.parametrize(
    "failure",
    [
        '<failure message="expected 1, got 2">a.cc:9</failure>',
        "<failure>expected 1, got 2</failure>",
        '<failure message="\x1b[31mexpected 1\x1b[0m, got 2"/>',
        '<failure message="&#27;[31mexpected 1&#x1B;[0m, got 2&#0;"/>',
    ],
)
def test_a_junit_failure_without_a_trace_has_its_own_message(failure):
    report = read(junit(case("total", failure)))
    assert (errors(report), report.notes) == ([("Failure", "expected 1, got 2")], [])
    assert (primary(report).test, primary(report).source.first_line) == ("cart.total", 2)


def test_a_coloured_trace_in_junit_xml_is_read():
    coloured = escape(PYTHON).replace("KeyError", "\x1b[1;35mKeyError\x1b[0m")
    assert errors(read(junit(case("a", f"<error>{coloured}</error>")))) == errors(read(PYTHON))


def test_what_a_passing_test_logged_was_survived():
    report = read(junit(case("retries", f"<system-out>{escape(PYTHON)}</system-out>")))
    assert [incident.effect for incident in report.incidents] == ["survived"]
    assert report.outcome != "failed"


@pytest.mark.parametrize("form", ["json", "pickle"])
def test_flight_recorder_dumps_name_the_rank_that_never_joined(form):
    report = tracetool.analyze(DUMPS / form)
    assert report.outcome == "hung"
    assert [incident.origin for incident in report.incidents] == ["rank0", "rank2"]
    finding = primary(report).findings[0]
    assert (finding.rule, finding.suspects) == ("collective-timeout", ["rank1"])
    assert "no further than number 2" in finding.summary


def test_a_pickled_dump_shows_the_users_line():
    frames = primary(tracetool.analyze(DUMPS / "pickle")).stacks[0].frames
    assert [frame.name for frame in frames] == ["all_reduce", "wrapper", "train", "<module>"]


def test_group_reads_pickled_dumps():
    result = invoke("group", "--format", "json", DUMPS / "pickle")
    assert [(group["kind"], group["count"]) for group in json.loads(result.stdout)["groups"]] == [
        ("hang", 2)
    ]


def test_a_dump_without_frames_is_not_taken_for_a_stop():
    stop = primary(report_of("Terminated\n"))
    assert primary(tracetool.analyze(DUMPS / "json")).fingerprint != stop.fingerprint


def test_the_dump_of_a_rank_that_waits_for_nothing_is_no_incident():
    assert tracetool.analyze(DUMPS / "json" / "trace_1.json").incidents == []


@pytest.mark.parametrize(("ranks", "origins"), [([0, 1, 2], ["rank0", "rank2"]), ([0, 2], [])])
def test_what_gloo_has_retired_timed_out_only_if_a_rank_never_joined(ranks, origins, tmp_path):
    for name in (f"trace_{rank}.json" for rank in ranks):
        text = (DUMPS / "json" / name).read_text()
        (tmp_path / name).write_text(text.replace('"retired":false', '"retired":true'))
    assert [incident.origin for incident in tracetool.analyze(tmp_path).incidents] == origins


def test_a_cut_off_dump_costs_no_other_of_its_archive():
    members = {path.name: path.read_bytes() for path in (DUMPS / "pickle").iterdir()}
    result = invoke("parse", text=zipped(members | {"trace_0": members["trace_0"][:-9]}))
    assert result.exit_code == 2
    assert "trace_0" in result.stderr
    assert result.stdout.startswith("Hung on rank 2")


def test_dumps_that_differ_in_their_call_are_a_mismatch(tmp_path):
    for rank in range(3):
        dump = json.loads((DUMPS / "json" / "trace_0.json").read_text())
        dump["entries"][-1]["retired"] = False
        if rank == 2:
            dump["entries"][-1]["profiling_name"] = "gloo:broadcast"
        (tmp_path / f"trace_{rank}.json").write_text(json.dumps(dump))
    finding = primary(tracetool.analyze(tmp_path)).findings[0]
    assert (finding.rule, finding.suspects) == ("collective-mismatch", ["rank2"])


def test_a_pickle_that_names_a_global_is_refused_and_nothing_is_imported(tmp_path, monkeypatch):
    (tmp_path / "named_by_pickle.py").write_text("value = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    plain = pickle.dumps({"pg_config": {}, "entries": [], "extra": None}, protocol=2)
    assert read(plain).incidents == []
    result = invoke("parse", text=plain.replace(b"N", b"cnamed_by_pickle\nvalue\n"))
    assert result.exit_code == 2
    assert "more than data (GLOBAL)" in result.stderr
    assert "named_by_pickle" not in sys.modules


@pytest.mark.parametrize("length", [300, 1_000, -1])
def test_a_cut_off_pickle_is_refused(length):
    with pytest.raises(OSError, match="no flight recorder's dump"):
        read((DUMPS / "pickle" / "trace_0").read_bytes()[:length])


def fail(*_):
    raise IndexError("a slip")


def test_a_readers_bug_costs_one_block_and_a_note(monkeypatch):
    for pattern in rust.READERS:
        monkeypatch.setitem(formats.READERS, pattern, fail)
    panic = "thread 'main' panicked at src/main.rs:4:9:\nno route\n"
    report = report_of(panic + PYTHON)
    assert [incident.error.type for incident in report.incidents] == ["KeyError"]
    (note,) = report.notes
    assert "line 1 was not read: a bug in tracetool (IndexError('a slip'))" in note
    assert invoke("parse", "--check", text=panic + PYTHON).exit_code == 1
    alone = invoke("parse", "--check", text=panic)
    assert alone.exit_code == 2
    assert "No trace found" not in alone.stdout


def test_the_tools_own_failure_exits_2(monkeypatch):
    monkeypatch.setattr(pipeline, "judge", fail)
    result = invoke("parse", "--check", text=PYTHON)
    assert result.exit_code == 2
    assert "a slip" in result.stderr and "Traceback" not in result.stderr


UNREAD = "starting\nBacktrace:\n" + "".join(
    f"  ~ {name} ~ cart.lua:7 ~ 0x55d0c1\n" for name in "abc"
)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (UNREAD, "lines 2-5 look like a trace"),
        ("epoch 3\nTraceback (most recent call last):\n", "line 2"),
    ],
)
def test_an_unread_trace_gets_a_note_and_is_never_called_no_trace(text, says):
    (note,) = report_of(text).notes
    assert says in note
    result = invoke("parse", "--check", text=text)
    assert result.exit_code == 2
    assert "No trace found" not in result.stdout


SAVED = {
    "as written": lambda report: report,
    "below a line": lambda report: "running tracetool\n" + report,
    "on one line": lambda report: json.dumps(json.loads(report)),
    "in an array": lambda report: json.dumps([json.loads(report)] * 2, indent=2),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_report_never_passes_as_clean(form):
    text = SAVED[form](invoke("parse", "--format", "json", text=PYTHON).stdout)
    assert invoke("parse", "--check", text=text).exit_code != 0
    assert invoke("group", "--check", "-", text=text).exit_code != 0
