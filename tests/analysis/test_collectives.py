"""Which rank the others wait for in a collective."""

import pytest
from job_logs import fatal, shown, waits, watchdog
from reading import invoke, primary, report_of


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
