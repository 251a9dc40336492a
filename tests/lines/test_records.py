"""Lines out of records and documents: their text, process, level and line."""

import json

import pytest
from job_logs import traceback
from reading import LOGS, cleaned, essence, primary, report_of

from tracetool.lines.line import Entry

FAILURE = traceback("KeyError: 1")
STAMP = "2026-03-05T10:30:16.238000Z"


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("key", "values", "origins"),
    [("pod", ["web", "db"], ["web", "db"]), ("rank", [3, 4], ["rank3", "rank4"])],
)
def test_records_of_two_processes_are_kept_apart(key, values, origins):
    rows = [{key: value, "message": line} for line in FAILURE.splitlines() for value in values]
    found = [
        (incident.origin, len(incident.stacks[0].frames))
        for incident in report_of(json_lines(rows)).incidents
    ]
    assert found == [(origin, 2) for origin in origins]


def test_a_name_that_all_records_share_is_no_origin():
    rows = [{"pod": "web", "message": line} for line in FAILURE.splitlines()]
    assert primary(report_of(json_lines(rows))).origin is None


@pytest.mark.parametrize(
    "record",
    [
        {"message": "the request failed", "error": {"message": FAILURE}},
        {"message": "the request failed", "exception": FAILURE.splitlines(True)},
        {"exception": FAILURE},
    ],
)
def test_a_traceback_is_read_beside_or_without_a_message(record):
    log = json_lines([{"message": "listening on the port"}, record])
    assert essence(report_of(log)) == essence(report_of(FAILURE))


def test_an_inner_field_does_not_replace_the_message():
    (line,) = cleaned(json_lines([{"message": "the disk is full", "user": {"message": "hi"}}]))
    assert line.text == "the disk is full"


def test_the_text_is_under_the_key_that_has_a_trace_whatever_its_name():
    rows = [{"message": "a line of the job", "out": line} for line in FAILURE.splitlines()]
    assert essence(report_of(json_lines(rows))) == essence(report_of(FAILURE))


def test_a_level_and_a_time_come_from_a_record_as_from_a_prefix():
    record, glog, unlisted, *_ = cleaned(
        json_lines([{"level": "WARNING", "time": STAMP, "message": "the queue is long"}])
        + "F0305 10:30:16.238000  4242 table.cc:34] the table is full\n"
        + traceback("KeyError: 1", prefix="<job at 10:30:17> ")
    )
    assert (record.entry, record.stamp) == (Entry("warning"), STAMP)
    assert glog.entry == Entry("fatal", "table.cc", 34)
    assert unlisted.stamp == "10:30:17"


def test_gitlab_continues_a_line_of_the_same_stream():
    pieces = []
    for line in FAILURE.splitlines():
        pieces += [f"01E {line[:9]}", "01O step 3", f"01E+{line[9:]}"]
    log = "".join(f"{STAMP} {piece}\n" for piece in pieces)
    assert essence(report_of(log)) == essence(report_of(FAILURE))


def test_a_log_that_only_begins_like_a_table_is_read_as_text():
    assert essence(report_of(f"time,loss\n1,0.4\n{FAILURE}")) == essence(report_of(FAILURE))


def test_a_list_in_a_document_is_read_once():
    document = json.dumps({"name": "the nightly job", "lines": FAILURE.splitlines()}, indent=1)
    assert essence(report_of(document)) == essence(report_of(FAILURE))


def test_a_trace_in_a_page_has_the_pages_line_numbers():
    page = f"<html>\n<body>\n<pre>\n{FAILURE.replace('<', '&lt;')}</pre>"
    source = primary(report_of(page)).source
    assert (source.first_line, source.last_line) == (4, 7)


def test_an_ips_frame_keeps_its_source_line():
    frame = {"imageIndex": 0, "symbol": "side", "sourceFile": "geo.cc", "sourceLine": 2}
    body = {
        "exception": {"type": "EXC_BAD_ACCESS", "signal": "SIGSEGV"},
        "threads": [{"triggered": True, "frames": [frame, {"imageIndex": 0, "symbol": "main"}]}],
        "usedImages": [{"name": "geo", "base": 4096}],
    }
    report = report_of(f'{{"app_name":"geo","bug_type":"309"}}\n{json.dumps(body, indent=1)}')
    frames = primary(report).stacks[0].frames
    assert [(frame.file, frame.line) for frame in frames] == [("geo.cc", 2), (None, None)]


def test_flight_recorder_dumps_in_one_file_are_numbered_in_their_order():
    dumps = sorted((LOGS / "jobs" / "flight_recorder" / "json").iterdir())
    report = report_of(
        "\n".join(json.dumps(json.loads(dump.read_text())) for dump in dumps) + "\n\n"
    )
    assert primary(report).findings[0].suspects == ["rank1"]
    assert "numbered in their order" in report.notes[0]


def test_other_json_that_has_the_flight_recorders_word_is_read_as_any():
    document = json.dumps(
        {"pg_config": "/usr/bin/pg_config", "log": FAILURE.splitlines()}, indent=1
    )
    assert essence(report_of(document)) == essence(report_of(FAILURE))


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("step", [1, -1])
def test_an_export_has_the_verdict_of_its_log_and_the_lines_of_its_file(indent, step):
    lines = [
        "fetching the index",
        "error: no route to the mirror",
        "Process completed with exit code 1.",
    ]
    records = [{"time": 100 + position, "message": line} for position, line in enumerate(lines)]
    document = json.dumps(records[::step], indent=indent)
    report, plain = report_of(document), report_of("\n".join(lines))
    assert primary(report).fingerprint == primary(plain).fingerprint
    assert {quote.text for quote in report.excerpt} == {quote.text for quote in plain.excerpt}
    assert all(quote.text in document.splitlines()[quote.line - 1] for quote in report.excerpt)
    assert lines[1] in document.splitlines()[primary(report).source.first_line - 1]
