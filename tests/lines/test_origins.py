"""Which process printed a line, where several labels or none stand before it."""

from job_logs import on_rank, traceback
from reading import cleaned, report_of


def origins(text):
    return [(incident.origin, incident.error.type) for incident in report_of(text).incidents]


def test_the_global_rank_is_the_origin_and_not_the_launchers_number():
    log = traceback("KeyError: 1", prefix="[default1]:[rank5]: ")
    assert origins(log) == [("rank5", "KeyError")]


def test_a_local_number_stands_for_the_global_rank_that_it_was_seen_with():
    before = "[default1]:starting\n[default1]:[rank5]: loading the shard\n"
    assert origins(before + traceback("KeyError: 1", prefix="[default1]:")) == [
        ("rank5", "KeyError")
    ]


def test_a_task_that_speaks_for_several_ranks_is_no_rank():
    before = "1: [rank4]: loading the shard\n1: [rank5]: loading the shard\n"
    assert origins(before + traceback("KeyError: 1", prefix="1: ")) == [("task1", "KeyError")]


def test_a_rank_that_prints_behind_anothers_open_line_keeps_its_own_traceback():
    heading, *rest = on_rank(1, "KeyError: 1").splitlines(True)
    log = "".join(f"node1  | {line}" for line in ["[rank0]: saving" + heading, *rest])
    (incident,) = report_of(log).incidents
    assert (incident.origin, incident.source.first_line) == ("rank1", 1)


def test_the_frames_of_a_long_message_stay_with_the_rank_of_its_first_line():
    frames = "".join(
        f"frame #{at}: app::step{at}() + 0x10 (0x7f0{at} in libapp.so)\n" for at in range(30)
    )
    log = (
        "[rank3]:[E305 10:30:16.238 comm.cpp:63] the ring is broken\n"
        f"Exception raised from step0 at comm.cpp:60 (most recent call first):\n{frames}"
    )
    (incident,) = report_of(log).incidents
    assert (incident.origin, len(incident.stacks[0].frames)) == ("rank3", 30)


def test_the_service_that_records_a_crash_is_not_what_crashed():
    (incident,) = report_of("""
        May 01 10:00:00 node1 systemd-coredump[12]: Process 11 (geo) of user 1000 dumped core.

            Stack trace of thread 11:
            #0  0x000055d0c0de1139 side (geo + 0x1139)
            #1  0x000055d0c0de1159 main (geo + 0x1159)
    """).incidents
    assert (incident.origin, len(incident.stacks[0].frames)) == (None, 2)


def test_a_line_of_source_that_another_rank_prints_a_frame_behind_is_no_label():
    torn = 'return self.run(batch)  File "fit.py", line 7, in step\n'
    lines = cleaned(torn * 3 + torn.replace("run", "go") * 3)
    assert {line.process.origin for line in lines} == {None}
