"""Frames that gdb or a terminal wrapped, and lines that only look so."""

import pytest
from reading import primary, report_of

MAIN = "#2  0x00005555555551c4 in main () at geo.cc:9\n"
SIDE = "#0  0x0000555555555190 in side (s=0x5555) at geo.cc:2\n"
AREA = "#1  0x00005555555551a2 in area (s=0x5555)"


def places(incident):
    return [f"{it.name} {it.file}:{it.line}" for it in incident.stacks[0].frames]


EXPECTED = ["side geo.cc:2", "area /src/geo/area.cc:5", "main geo.cc:9"]


@pytest.mark.parametrize(
    "frame",
    [
        f"{AREA}\n    at /src/geo/area.cc:5\n",
        f"{AREA} at /src/\ngeo/area.cc:5\n",
        AREA.replace("s=0x5555)", "s=0x5555,\n    unit=2) at /src/geo/area.cc:5\n"),
    ],
)
def test_a_wrapped_frame_is_whole(frame):
    assert places(primary(report_of(SIDE + frame + MAIN))) == EXPECTED


def test_ranks_that_print_in_step_each_keep_the_rest_of_their_frame():
    lines = f"{SIDE}{AREA}\n    at /src/geo/area.cc:5\n{MAIN}".splitlines(True)
    report = report_of("".join(f"[default{rank}]:{it}" for it in lines for rank in (0, 1)))
    assert list(map(places, report.incidents)) == [EXPECTED] * 2


def test_the_rest_of_a_frame_is_not_a_line_of_its_own():
    frame = AREA.replace("s=0x5555)", 's=0x5555,\n    why=0x5556 "error: no file") at a.cc:5\n')
    assert [it.kind for it in report_of(SIDE + frame + MAIN).incidents] == ["snapshot"]


def test_a_loggers_entry_is_not_the_rest_of_a_cut_frame():
    entry = "I0305 10:30:16.238000  4242 job.cc:34] the count is (n=3) at b.cc:1\n"
    cut = AREA.removesuffix(")") + "\n"
    assert places(primary(report_of(SIDE + cut + entry + MAIN)))[1] == "area None:None"


def test_a_wrap_is_undone_below_a_prefix_that_was_added_later():
    lines = f"{SIDE}{AREA} at /src/geo/area.cc:5\n{MAIN}".splitlines()
    pieces = [line[at : at + 48] for line in lines for at in range(0, len(line), 48)]
    assert places(primary(report_of("".join(f"> {it}\n" for it in pieces)))) == EXPECTED


def test_no_column_is_assumed_where_another_frame_is_longer():
    second = SIDE.replace("#0", "#1")
    log = f"{SIDE}0.5\n{second}0.7\n{MAIN.replace('geo.cc', '/src/geometry/tools/geo.cc')}"
    assert [it.line for it in primary(report_of(log)).stacks[0].frames] == [2, 2, 9]
