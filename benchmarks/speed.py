"""Start-up, scanning and parsing, as whole processes, beside a bare Python and pt-pmp.

python benchmarks/speed.py            needs pt-pmp (percona-toolkit) and 600 MB of disk
python benchmarks/speed.py --tenfold  also ten times the inputs, which needs 6 GB
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import inputs

TRACETOOL = [str(Path(sys.executable).with_name("tracetool")), "parse"]


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds on the clock, and megabytes at the peak."""
    timed = ["/usr/bin/time", "-f", "%M", *command]
    start = time.perf_counter()
    done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024


def compare(commands: list[list[str]], runs: int) -> list[tuple[float, float]]:
    """Medians of interleaved runs, so that a busy machine slows all alike."""
    rounds = [[measure(command) for command in commands] for _ in range(runs + 1)][1:]
    return [
        (statistics.median(seconds for seconds, _ in measured), max(peak for _, peak in measured))
        for measured in zip(*rounds, strict=True)
    ]


def row(name: str, ours: tuple[float, float], other: str, seconds: float, limit: float) -> bool:
    ratio = ours[0] / seconds
    print(
        f"{name:<28}{ours[0]:7.3f} s {ours[1]:5.0f} MB {ratio:6.1f}x {other} ({seconds:.3f} s)"
        f"  at most {limit:g}x: {'ok' if ratio <= limit else 'MISSED'}"
    )
    return ratio <= limit


def start_up() -> list[bool]:
    parse = [*TRACETOOL, str(inputs.SMALL_LOG)]
    commands = [[sys.executable, "-c", "pass"], [*parse, "--format", "json"], parse]
    (bare, _), as_json, as_text = compare(commands, runs=30)
    return [
        row("small log, JSON", as_json, "bare Python", bare, 10),
        row("small log, text", as_text, "bare Python", bare, 10),
    ]


def beside_peer(name: str, log: Path, limit: float, runs: int) -> tuple[bool, tuple[float, float]]:
    os.sync()  # Writing the input back to disk would slow the runs.
    ours, (peer, _) = compare([[*TRACETOOL, str(log)], ["pt-pmp", str(log)]], runs)
    return row(name, ours, "pt-pmp", peer, limit), ours


def alone(log: Path) -> tuple[float, float]:
    return compare([[*TRACETOOL, str(log)]], runs=1)[0]


def large_inputs(log: Path, tenfold: bool) -> list[bool]:
    inputs.build_output(log, 50)
    small = alone(log)
    inputs.build_output(log, 500)
    is_fast, build = beside_peer("500 MB of build output", log, 2, runs=5)
    print(f"{'  50 MB of it':<28}{small[0]:7.3f} s {small[1]:5.0f} MB")
    results = [is_fast, build[1] <= min(60, small[1] + 2)]
    if tenfold:
        inputs.build_output(log, 5000)
        # It may not stay in the page cache, so it is set beside a peer that reads the same disk.
        results.append(beside_peer("5 GB of it", log, 2, runs=1)[0])

    inputs.thread_dump(log, 2000)
    is_fast, dump = beside_peer("2,000 threads x 20 frames", log, 3, runs=21)
    inputs.thread_dump(log, 20_000)
    results += [is_fast, row("20,000 threads", alone(log), "2,000", dump[0], 12)]

    inputs.small_incidents(log, 10_000)
    few = alone(log)
    print(f"{'10,000 small incidents':<28}{few[0]:7.3f} s {few[1]:5.0f} MB")
    inputs.small_incidents(log, 100_000)
    return [*results, row("100,000 small incidents", alone(log), "10,000", few[0], 12)]


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        results = start_up() + large_inputs(Path(folder, "input.log"), "--tenfold" in sys.argv)
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
