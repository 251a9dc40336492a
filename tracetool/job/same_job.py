"""Which logs are of one job. A folder may hold one job's ranks, or jobs that share nothing."""

from collections.abc import Iterator

from tracetool.job.failures import Run
from tracetool.job.ranks import rank_of_file
from tracetool.stamp import DAY_SECONDS, Stamp

# Nodes may differ in their time zone, but no rank notices a failure days later.
MAX_SECONDS_APART = 2 * DAY_SECONDS


def split_into_jobs(runs: list[Run]) -> Iterator[list[Run]]:
    """Runs in a row are one job's, until one contradicts the others or days have passed."""
    job: list[Run] = []
    known: dict[object, object] = {}
    last: Stamp | None = None
    for run in runs:
        facts = dict(_facts_of(run))
        stamp = next((failure.own_stamp for failure in run.failures if failure.own_stamp), None)
        is_later = stamp and last and abs(stamp.since(last)) > MAX_SECONDS_APART
        if is_later or any(known.get(key, value) != value for key, value in facts.items()):
            yield job
            job, known = [], {}
        job.append(run)
        known.update(facts)
        last = stamp or last
    yield job


def _facts_of(run: Run) -> Iterator[tuple[object, object]]:
    """What the logs of one job agree on: how each rank ended, and whether it has ranks at all."""
    launched = [ending.rank for ending in run.endings if ending.rank is not None]
    for rank in launched:
        yield from (((rank, "is reported in"), run.path), ("has ranks", True))
    for failure in run.failures:
        incident = failure.incident
        if incident.kind == "exception" and failure.basis == "trace" and not failure.fate:
            yield from (((rank, "failed with"), incident.fingerprint) for rank in failure.ranks)
        # Where PyTorch labels one rank's traceback, it labels them all.
        if failure.is_uncaught and not launched and rank_of_file(run.path) is None:
            yield "has ranks", incident.process.rank is not None
