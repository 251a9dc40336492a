"""Which rank the others wait for in a collective."""

import json
from textwrap import indent

import pytest
from crash_logs import python_thread
from dumps import CONDITION, READ, cases, dump, main, worker
from job_logs import LOST_PEER, fatal, on_rank, shown, waits, watchdog
from reading import culprit, fixture, invoke, primary, report_of, rules

import tracetool


def is_told(rank, enqueued, group=0):
    status = f"Last enqueued NCCL work: {enqueued}, last completed NCCL work: {enqueued}."
    return watchdog(rank, f"Received a dump signal from rank 0. {status}", group)


SUSPECTS = {
    "the majority is behind": (
        waits(0) + is_told(1, 89) + is_told(2, 89),
        ("collective-timeout", ["rank1", "rank2"]),
    ),
    "a processor that ran ahead": (
        waits(0, enqueued=95) + waits(1, enqueued=95) + waits(2, enqueued=91),
        ("collective-timeout", []),
    ),
    "numbers of another group": (
        waits(0, group=3) + waits(1, group=3) + is_told(2, 12),
        ("collective-timeout", []),
    ),
    "two groups with one local id": (
        waits(0, group=3) + waits(1, group=3) + waits(2, 40, group=4) + waits(3, 40, group=4),
        ("collective-timeout", []),
    ),
    "one number in two groups": (
        waits(0, group=3) + waits(1, group=3) + waits(2, operation="BROADCAST", group=4),
        ("collective-timeout", []),
    ),
    "a rank that is held up in another group": (
        waits(0) + waits(1, 7, group=3) + is_told(1, 89) + is_told(2, 89),
        ("collective-timeout", ["rank2"]),
    ),
    "another call": (
        waits(0) + waits(1, operation="BROADCAST") + waits(2),
        ("collective-mismatch", ["rank1"]),
    ),
    "another size": (waits(0) + waits(1) + waits(2, size=9), ("collective-mismatch", ["rank2"])),
    "one against one": (waits(0) + waits(1, operation="BROADCAST"), ("collective-mismatch", [])),
    "a send and its receive": (
        waits(0, operation="SEND") + waits(1, operation="RECV"),
        ("collective-timeout", []),
    ),
    "a desync report of a rank that never joined": (
        waits(0) + " - To our best knowledge, ranks [2, 3] are the lagging ranks that caused this "
        "timeout. They never joined any collectives\n",
        ("collective-timeout", ["rank2", "rank3"]),
    ),
    "a desync report": (
        waits(0) + " - [0] Timeout at collective: ALLREDUCE, #90\n"
        " - To our best knowledge, the lagging/dead/mismatched ranks that caused the desync are:\n"
        "   - [2] finished collective #89, but didn't join collective #90 (count from 1)\n"
        "     [0, 1, 3] joined but didn't finish collective #90 (count from 1)\n",
        ("collective-timeout", ["rank2"]),
    ),
}


@pytest.mark.parametrize("name", SUSPECTS)
def test_only_a_rank_that_the_evidence_singles_out_is_a_suspect(name):
    log, expected = SUSPECTS[name]
    report = report_of(log)
    finding = primary(report).findings[0]
    assert (finding.rule, finding.suspects) == expected
    assert (report.outcome, len(fatal(report))) == ("hung", 1)


def test_the_table_merges_ranks_that_agree_and_puts_the_rare_first():
    text = shown("".join(is_told(rank, 89) if rank == 5 else waits(rank) for rank in range(64)))
    table = "ranks group last collective ending 5 0 #89 was told to stop 0-4, 6-63 0 #90 ALLREDUCE"
    assert f"{table} (8) timed out" in text


def test_a_table_of_many_rows_still_fits_the_screen():
    log = "".join(waits(rank, number=100 + rank, group=rank) for rank in range(40))
    assert len(invoke("parse", text=log).stdout.splitlines()) <= 45
    assert "#139 ALLREDUCE" in shown(log, "--full")


def dump_of(rank, *frames):
    """As py-spy prints it."""
    lines = [f"Process 7{rank}: python fit.py", f'Thread 7{rank} (idle): "MainThread"']
    lines += [f"    {frame}" for frame in frames]
    return "".join(f"[rank{rank}]: {line}\n" for line in lines)


REDUCING = "all_reduce (torch/distributed/distributed_c10d.py:2501)", "step (fit.py:20)"
SAVING = "Condition.wait (threading.py:327)", "save (fit.py:31)"
DESYNC = (
    "   - [2] finished collective #89, but didn't join collective #90 (count from 1)\n"
    "     [0, 1] joined but didn't finish collective #90 (count from 1)\n"
)
SENTENCES = {
    "one silent rank": (
        waits(0) + waits(2),
        "Rank 1 did not report it, so never arrived, unless the log lacks its output.",
    ),
    "silent ranks that may be outside its group": (
        "WORLD_SIZE=8\n" + waits(0, group=3) + waits(1, group=3),
        "The log does not say which of the silent ranks are in its group.",
    ),
    "every rank": (
        "WORLD_SIZE=2\n" + waits(0) + waits(1),
        "Every rank timed out: look for mismatched calls or the network.",
    ),
    "a rank of another group": (
        waits(0, group=3) + waits(1, group=3) + is_told(2, 12),
        "The log shows no rank that is behind in its group.",
    ),
    "a rank that only lost its peer": (
        waits(0) + on_rank(1, LOST_PEER),
        "Rank 1 reported no timeout, so may have come late.",
    ),
    "a rank that was dumped elsewhere": (
        waits(0) + dump_of(1, *SAVING),
        "Rank 1 did not arrive: it is at fit.py:31.",
    ),
    "two such ranks": (
        waits(0) + dump_of(1, *SAVING) + dump_of(2, *SAVING),
        "Ranks 1-2 did not arrive: rank 1 is at fit.py:31.",
    ),
    "a barrier that names the rank": (
        on_rank(0, "RuntimeError: [Rank 0]: Ranks 2, 5 failed to pass monitoredBarrier in 9000 ms"),
        "Ranks 2, 5 did not arrive.",
    ),
    "a mismatch": (
        waits(0) + waits(1, operation="BROADCAST") + waits(2),
        "ranks 0, 2 called ALLREDUCE of 8 elements, and rank 1 called BROADCAST of 8 elements.",
    ),
    "one thread in a collective": (
        dump_of(0, *REDUCING),
        "Thread 70 waits in all_reduce for the other ranks. Rank 0 reached it. The log states no "
        "world size, so a higher rank may be absent.",
    ),
}


@cases(SENTENCES)
def test_the_finding_says_what_the_log_shows_of_the_other_ranks(text, expected):
    assert primary(report_of(text)).findings[0].summary.endswith(expected)


def test_a_mismatch_is_only_likely_where_no_line_names_the_group():
    log = waits(0, group=None) + waits(1, operation="BROADCAST", group=None)
    assert rules(primary(report_of(log)))[0] == ("collective-mismatch", "likely")


def test_the_late_ranks_own_finding_says_once_who_waits_for_it():
    saving = python_thread("wait in threading.py", "save", "<module>")
    log = dump_of(0, *REDUCING) + "".join(indent(saving, f"[rank{rank}]: ") for rank in (1, 2))
    summary = report_of(log).incidents[1].findings[0].summary
    assert summary.count("Rank 0 reached a collective without it.") == 1


@pytest.mark.parametrize(
    ("log", "row"),
    [
        (waits(0) + DESYNC, "1 0 #90 waits in it"),
        (waits(0) + DESYNC, "2 0 #89 has finished it"),
        (waits(0) + dump_of(1, *SAVING), "1 fit.py:31 waiting on a condition in save"),
        (waits(0) + dump_of(1, *REDUCING), "1 fit.py:20 waits in a collective"),
        (waits(0) + dump_of(1, *REDUCING) + DESYNC, "1 0 #90 fit.py:20 waits in it"),
    ],
)
def test_the_table_says_how_each_rank_stands(log, row):
    assert row in shown(log)


def test_a_failure_with_no_collective_has_no_table():
    assert "ending" not in shown(on_rank(0, LOST_PEER) + on_rank(1, "KeyError: 'label'"))


def test_a_rank_that_sleeps_in_a_collective_has_hung_at_its_own_call():
    incident = primary(report_of(dump(main(CONDITION, "c10d::Work::wait", "step"))))
    assert (incident.kind, rules(incident)) == ("hang", [("collective-timeout", "likely")])
    assert culprit(incident).name == "c10d::Work::wait"


def test_the_culprit_is_in_the_thread_that_waits_for_the_ranks():
    incident = primary(report_of(dump(main(READ, "fetch"), worker(CONDITION, "c10d::Work::wait"))))
    assert (incident.culprit.stack, rules(incident)) == (1, [("collective-timeout", "likely")])


def test_a_line_that_names_no_group_is_of_its_ranks_last_one():
    log = "".join(reversed(waits(0, group=3).splitlines(keepends=True))) + waits(1, group=3)
    assert "0-1 3 #90 ALLREDUCE (8) timed out" in shown(log)


def test_a_rank_that_a_stop_finds_in_a_collective_has_not_hung():
    log = "*** SIGTERM (@0x3e8) received by PID 41 (TID 0x7f10) from PID 40; stack trace: ***\n"
    log += "    @     0x55d0c1 c10d::Work::wait()\n    @     0x55d0c2 main\n"
    assert report_of(log).outcome != "hung"


def test_a_wait_for_the_thread_in_a_collective_is_no_finding_of_its_own():
    log = dump(main(CONDITION, "fetch"), worker(CONDITION, "c10d::Work::wait"))
    assert rules(primary(report_of(log))) == [("collective-timeout", "likely")]


@pytest.mark.parametrize(
    ("operation", "is_mismatch"),
    [("_ALLGATHER_BASE", True), ("_REDUCE_SCATTER_BASE", True), ("ALLTOALL_BASE", False)],
)
def test_sizes_must_agree_where_one_tensor_is_gathered_or_scattered(operation, is_mismatch):
    log = "".join(waits(rank, operation=operation, size=n) for rank, n in enumerate((64, 8, 64)))
    finding = primary(report_of(log)).findings[0]
    expected = ("collective-mismatch", ["rank1"]) if is_mismatch else ("collective-timeout", [])
    assert (finding.rule, finding.suspects) == expected


def test_ranks_with_uneven_batches_are_each_placed():
    [finding] = primary(report_of(fixture("torch/torchrun_uneven"))).findings
    places = "ranks 1-2 in barrier at uneven.py:16, and rank 0 in backward at uneven.py:15."
    assert finding.summary.endswith(places) and "more batches" in finding.advice
    assert (finding.suspects, finding.remedy) == (["rank0"], "code")


def test_ranks_in_one_helper_are_placed_at_its_callers():
    log = dump_of(0, *REDUCING, "main (fit.py:50)") + dump_of(1, *REDUCING, "main (fit.py:57)")
    finding = primary(report_of(log)).findings[0]
    assert (
        "rank 0 in all_reduce at fit.py:50, and rank 1 in all_reduce at fit.py:57"
        in finding.summary
    )
    assert "branch" in finding.advice and finding.suspects == []


@pytest.mark.parametrize(
    "log",
    [
        dump_of(0, *REDUCING) + dump_of(1, *REDUCING),
        dump_of(0, *REDUCING) + dump_of(1, "recv (torch/distributed_c10d.py:9)", "pull (fit.py:7)"),
        "WORLD_SIZE=3\n" + dump_of(0, *REDUCING) + dump_of(1, REDUCING[0], "test (fit.py:70)"),
    ],
    ids=["one line", "a stage of a pipeline", "a rank is missing"],
)
def test_lines_that_prove_nothing_are_not_blamed(log):
    assert "different lines" not in primary(report_of(log)).findings[0].summary


def record(folder, rank, name, group, members):
    entry = {"profiling_name": name, "process_group": [group, ""], "collective_seq_id": 90}
    dump = {"entries": [{**entry, "input_sizes": [[8]]}], "pg_config": {group: {"ranks": members}}}
    (folder / f"trace_{rank}.json").write_text(json.dumps(dump))


def test_a_barrier_is_one_call_for_the_recorder_and_the_watchdog(tmp_path):
    (tmp_path / "job.log").write_text(waits(0) + waits(1) + waits(2))
    record(tmp_path, 0, "nccl:all_reduce_barrier", "0", "[0, 1, 2, 3]")
    [finding] = primary(tracetool.analyze(tmp_path)).findings
    assert (finding.rule, finding.suspects) == ("collective-timeout", ["rank3"])


def test_the_absent_member_of_a_subgroup_is_named_by_the_dumps_list(tmp_path):
    for rank in (1, 5):
        record(tmp_path, rank, "nccl:all_reduce", "3", "[1, 5, 9]")
    assert primary(tracetool.analyze(tmp_path)).findings[0].suspects == ["rank9"]
