"""A log gives the same report however it was prefixed, pasted or saved."""

import bz2
import gzip
import html
import io
import json
import lzma
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import essence, fixture, primary, report_of
from xopen import xopen

import tracetool

SAMPLES = [
    "crashes/uncaught_exception.live",
    "crashes/awkward_arguments.live",
    "crashes/double_free.core",
    "hangs/cycle_transfer.debug",
    "hangs/exit_idle_worker.stripped-nolibc",
    "torch/check",
    "torch/fatal_signal",
    "torch/shape_error_no_addr2line",
    "torch/anomaly_python",
    "torch/anomaly_cpp",
    "torch/torchscript",
    "paddle/level2",
    "paddle/default",
    "paddle/segfault",
    "python/chained",
    "python/faulthandler_segfault",
    "written/paddle_1_8",
    "written/paddle_1_5",
    "written/c10_windows",
    "written/c10_android",
    "written/c10_macos",
    "written/cuda_device_assert",
    "neighbours/glog_signal",
    "neighbours/asan_use_after_free",
    "neighbours/rust_unwrap.short",
    "neighbours/eustack_deadlock.plain",
]
STAMP = "2026-03-05T10:30:16.238"
PREFIXES = {
    "github": STAMP + "{n:04}Z ",
    "gh": "build (ubuntu, 3.11)\tRun the tests\t" + STAMP + "0000Z ",
    "gitlab": STAMP + "000Z 01E ",
    "jenkins": f"[{STAMP}Z] ",
    "jenkins-short": "10:30:16  ",
    "buildkite": "\x1b_bk;t=1741170616238\x07",
    "compose": "\x1b[36mtrainer-1  | \x1b[0m",
    "buildkit": "#12 3.{n:03} ",
    "cri": STAMP + "000000Z stderr F ",
    "kubectl": "[pod/trainer-0/main] ",
    "journald": "Mar 05 10:30:16 node1 app[4242]: ",
    "logcat": "03-05 10:30:16.238  4242  4250 F DEBUG   : ",
    "logcat-brief": "F/DEBUG   ( 4242): ",
    "pytest": "E   ",
    "srun": " 3: ",
    "mpirun": "[1,3]<stderr>:",
    "pdsh": "node1: ",
    "torchrun": "[default3]:",
    "rank": "[rank3]: ",
    "ray": "\x1b[36m(Trainer pid=4242, ip=10.0.0.2)\x1b[0m ",
    "vllm": "(Worker_TP0 pid=4242) ERROR 03-05 10:30:16 [core.py:96] ",
    "glog": "E0305 10:30:16.238000  4242 init.cc:234] ",
    "logging": "2026-03-05 10:30:16,238 - ERROR - ",
    "quote": "> ",
    "comment": "// ",
    "indent": "    ",
    "unknown": "<job 7 at +{n}ms> stderr >> ",
    "unknown-words": "@@ nightly/trainer :: ",
}
STACKABLE = ["github", "gitlab", "jenkins", "compose", "buildkit", "srun", "torchrun", "quote"]
NOISE = [
    "epoch 3 step 120 loss 0.4312",
    "2026-03-05 10:30:16,238 INFO heartbeat ok",
    "frame #7 decoded in 3.1 ms",
    "#12 0.53 Collecting numpy",
]
FRAME = re.compile(r"\s*(frame #\d|#\d|File \"|\d+ +\w+::|@ )")
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def prefixed(text, prefix):
    return "".join(prefix.format(n=n) + line for n, line in enumerate(text.splitlines(True)))


def cut_at(text, width):
    lines = text.splitlines()
    return "".join(
        line[at : at + width] + "\n" for line in lines for at in range(0, len(line) or 1, width)
    )


def in_records(text, record):
    pieces = [
        (line[at : at + 70], at + 70 >= len(line))
        for line in text.splitlines()
        for at in range(0, len(line) or 1, 70)
    ]
    return "".join(record(piece, is_last) + "\n" for piece, is_last in pieces)


def docker_record(piece, is_last):
    return json.dumps({"log": piece + "\n" * is_last, "stream": "stderr", "time": STAMP + "Z"})


FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr-cr-lf": lambda text: text.replace("\n", "\r\r\n"),
    "colour": lambda text: re.sub(r"(0x[0-9a-f]+|File|Error)", "\x1b[1;31m\\1\x1b[0m", text),
    "nuls": lambda text: text.replace("\n", "\n\0"),
    "progress": lambda text: "\r 50%|█████     | 5/10\r100%|██████████| 10/10\r" + text,
    "fence": lambda text: f"It fails like this:\n\n```text\n{text}```\nAny ideas?\n",
    "trailing-spaces": lambda text: text.replace("\n", "   \n"),
    "no-final-newline": str.rstrip,
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "no-indents": lambda text: re.sub(r"(?m)^[ \t]+", "", text),
    "entities": html.escape,
    "numeric-entities": lambda text: html.escape(text).replace("&quot;", "&#34;"),
    "json-string": lambda text: json.dumps({"step": 3, "stderr": text, "status": 134}),
    "python-repr": lambda text: f"task failed with {text!r}",
    "br": lambda text: text.replace("\n", "<br>"),
    "issue-links": lambda text: re.sub(r"(?m)(^|frame )(#\d+)", r"\1owner/repo\2", text),
    "library-links": lambda text: re.sub(r"lib\w+\.so", r"[\g<0>](http://\g<0>/)", text),
    "docker": lambda text: in_records(text, docker_record),
    "cri": lambda text: in_records(
        text, lambda piece, is_last: f"{STAMP}Z stderr {'F' if is_last else 'P'} {piece}"
    ),
}


def same(text, name):
    expected = essence(report_of(fixture(name)))
    assert expected
    assert essence(tracetool.analyze(text=text)) == expected


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("prefix", PREFIXES)
def test_prefix(name, prefix):
    same(prefixed(fixture(name), PREFIXES[prefix]), name)


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("form", FORMS)
def test_form(name, form):
    same(FORMS[form](fixture(name)), name)


@pytest.mark.parametrize("name", SAMPLES)
def test_one_line(name):
    clean, saved = report_of(fixture(name)), report_of(" ".join(fixture(name).split()))
    if error := primary(clean).error:
        # On one line, nothing shows where a message or its first line ends.
        assert primary(saved).error.type == error.type
        first_line = (error.message or "").partition("\n")[0]
        assert " ".join(first_line.split()) in (primary(saved).error.message or "")
        primary(saved).error = error
        if "\n" in (error.message or "") or "windows" in name:
            primary(saved).fingerprint = primary(clean).fingerprint
    assert essence(saved) == essence(clean)


def test_blank_lines_of_a_double_spaced_log_still_end_its_message():
    log = fixture("python/chained").rstrip() + "\n\nThe cache was left in place\n"
    same(log.replace("\n", "\n\n"), "python/chained")


@seeded
@given(st.sampled_from(SAMPLES), st.lists(st.sampled_from(STACKABLE), max_size=3, unique=True))
def test_stacked_prefixes(name, prefixes):
    text = fixture(name)
    for prefix in prefixes:
        text = prefixed(text, PREFIXES[prefix])
    same(text, name)


@seeded
@given(st.sampled_from(SAMPLES[:1] + SAMPLES[2:8]), st.integers(60, 110))
def test_hard_wrap(name, width):
    same(cut_at(fixture(name), width), name)


@pytest.mark.parametrize("width", range(84, 90))
def test_hard_wrap_of_the_longest_frame_alone(width):
    name = "hangs/exit_idle_worker.stripped-nolibc"
    same(cut_at(fixture(name), width), name)


def test_output_below_the_longest_frame_is_not_the_rest_of_its_path():
    stack = """
        #0  0x0000555555555190 in side () at a.cc:2
        #1  0x00005555555551a2 in geo::area (s=0x0) at src/geometry/shapes.cc:8
        42
        #2  0x00005555555551c4 in main () at a.cc:3
    """
    assert primary(report_of(stack)).stacks[0].frames[1].line == 8


@seeded
@given(st.sampled_from(SAMPLES), st.randoms())
def test_unrelated_lines_between_frames(name, random):
    lines = fixture(name).splitlines()
    frames = [at for at, line in enumerate(lines) if FRAME.match(line)][1:]
    for at in sorted(random.sample(frames, min(3, len(frames))), reverse=True):
        lines.insert(at, random.choice(NOISE))
    same("\n".join(lines), name)


@seeded
@given(st.lists(st.sampled_from(SAMPLES), min_size=2, max_size=5), st.randoms())
def test_interleaved_ranks(names, random):
    logs = [
        prefixed(fixture(name), f"[default{rank}]:").splitlines() for rank, name in enumerate(names)
    ]
    turns = [log for log in logs for _ in log]
    random.shuffle(turns)
    report = report_of("\n".join(log.pop(0) for log in turns))
    found = sorted(
        zip(report.incidents, essence(report), strict=True), key=lambda pair: pair[0].origin
    )
    assert [parts for _, parts in found] == [
        parts for n in names for parts in essence(report_of(fixture(n)))
    ]


@pytest.mark.parametrize(
    ("prefix", "origin"),
    [
        ("[rank3]: ", "rank3"),
        ("[default1]:[rank9]: ", "rank9"),
        ("2: [default1]:", "rank1"),
        ("[1,3]<stderr>:", "rank3"),
        (" 12: ", "rank12"),
        ("trainer-1  | ", "trainer-1"),
        ("node1: ", "node1"),
        ("<worker rank=5> ", "rank5"),
        (PREFIXES["github"], None),
        ("> ", None),
    ],
)
def test_origin(prefix, origin):
    assert primary(report_of(prefixed(fixture("torch/check"), prefix))).origin == origin


def test_a_ctest_number_is_no_rank():
    text = "3: Test command: /opt/app/check\n" + prefixed(fixture("torch/check"), "3: ")
    assert primary(report_of(text)).origin == "test3"


def zstd(data):
    class Kept(io.BytesIO):
        def close(self):
            pass

    with xopen(buffer := Kept(), "wb", format="zst", threads=0) as file:
        file.write(data)
    return buffer.getvalue()


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress, zstd])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_archives_and_encodings(tmp_path, compress, encoding):
    text = fixture("torch/check")
    path = tmp_path / "misnamed.log.xz"
    path.write_bytes(compress(text.encode(encoding)))
    assert essence(tracetool.analyze(path)) == essence(report_of(text))


def test_stray_bytes_stay_in_their_line():
    data = b"caf\xe9 \xff\xfe\n" + fixture("torch/check").encode()
    assert essence(tracetool.analyze(io.BytesIO(data))) == essence(
        report_of(fixture("torch/check"))
    )


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, zstd])
def test_a_cut_off_archive_gives_its_tail_and_a_note(compress):
    filler = "".join(f"step {n} loss {n * 7919 % 10007}\n" for n in range(60_000))
    data = compress((filler + fixture("torch/check") + filler[:200_000]).encode())
    report = tracetool.analyze(io.BytesIO(data[:-20]))
    assert primary(report).source.first_line > 60_000
    assert "cut off" in report.notes[0]


def test_line_numbers_are_those_of_the_users_file():
    filler = "a line that is not parsed\r\n" * 50_000
    text = filler + "\r10%\r20%\r" + fixture("torch/check") + filler + fixture("torch/check")
    clean = primary(report_of(fixture("torch/check"))).source
    length = fixture("torch/check").count("\n")
    first, second = (incident.source for incident in tracetool.analyze(text=text).incidents)
    assert (first.first_line, first.last_line) == (
        50_000 + clean.first_line,
        50_000 + clean.last_line,
    )
    assert second.first_line == 100_000 + length + clean.first_line


@pytest.mark.parametrize("prefix", ["[worker-a] ", "<<job@n1>> "])
@pytest.mark.parametrize(
    "name",
    ["glibc_symbols", "ucx_signal", "lsan_leak", "openmpi_signal.plain", "../torch/pytest_long"],
)
def test_an_unlisted_prefix_on_frames_with_no_mark_of_their_own(name, prefix):
    log = fixture(f"neighbours/{name}")
    assert essence(report_of(re.sub(r"(?m)^", prefix, log))) == essence(report_of(log)) != []


@pytest.mark.parametrize(
    ("prefix", "origin"),
    [("10.0.3.21: ", "10.0.3.21"), ("(Map(Batches(Score)) pid=88) ", "Map(Batches(Score)) pid=88")],
)
def test_a_label_stays_whole(prefix, origin):
    assert primary(report_of(re.sub(r"(?m)^", prefix, fixture("torch/check")))).origin == origin


def test_syslogs_escaped_breaks():
    log = fixture("python/chained")
    assert essence(report_of(log.replace("\n", "#012"))) == essence(report_of(log))


def test_the_next_entry_of_a_journal_is_no_part_of_a_message():
    entry = "Mar 05 10:30:16 node1 app[42]: "
    log = re.sub(r"(?m)^(?=.)", " " * len(entry), fixture("torch/shape_error"))
    incident = primary(report_of(f"{entry}it failed\n{log}{entry}next request\n"))
    assert incident.error.message == primary(report_of(fixture("torch/shape_error"))).error.message
