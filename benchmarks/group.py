"""Times `tracetool group` on many small logs: python benchmarks/group.py [LOGS]

Each log is 200 lines of build output. Three in four also hold one of the fixtures' traces, with
addresses of its own. Exits 1 if the rate is under 10,000 logs a minute.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FIXTURES = Path(__file__).parent.parent / "fixtures" / "logs"
MAX_TRACE_BYTES = 20_000
TARGET = 10_000 / 60


def generate(folder: Path, count: int) -> int:
    """Write the logs, and return their size in bytes."""
    chance = random.Random(0)
    paths = sorted(log for log in FIXTURES.rglob("*.log") if log.stat().st_size < MAX_TRACE_BYTES)
    traces = [path.read_bytes() for path in paths]
    size = 0
    for number in range(count):
        log = b"".join(
            b"[%d/200] Building CXX object src/part_%d.cpp.o\n" % (step, chance.randrange(9999))
            for step in range(200)
        )
        if number % 4:
            base = b"%04x" % chance.randrange(2**16)
            log += re.sub(rb"(0x0*7f)[0-9a-f]{4}", rb"\g<1>" + base, chance.choice(traces))
        size += (folder / f"job-{number}.log").write_bytes(log)
    return size


def main() -> int:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    with tempfile.TemporaryDirectory() as folder:
        size = generate(Path(folder), count)
        command = [sys.executable, "-m", "tracetool", "group", folder, "--format", "json"]
        began = time.perf_counter()
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        seconds = time.perf_counter() - began
    groups, used = json.loads(output)["groups"], os.times()
    incidents = sum(group["count"] for group in groups)
    print(f"{count:,} logs, {size / 1e6:.0f} MB: {incidents:,} incidents in {len(groups)} groups")
    print(f"{seconds:.1f} s, and {used.children_user + used.children_system:.1f} s of CPU")
    return int(count / seconds < TARGET)


if __name__ == "__main__":
    sys.exit(main())
