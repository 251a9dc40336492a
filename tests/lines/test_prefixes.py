"""What a logger's header says of its line."""

import pytest
from reading import cleaned


@pytest.mark.parametrize(
    "header",
    [
        "2026-03-05 10:30:16,238 - app.data - WARNING - ",
        "[2026-03-05 10:30:16,238][__main__][WARNING] - ",
        "03/05/2026 10:30:16 - WARNING - ",
        "03/05 10:30:16 - mmengine - WARNING - ",
        "[WARNING|trainer.py:12] 2026-03-05 10:30:16,238 >> ",
    ],
)
def test_a_header_gives_the_level_and_the_time(header):
    (line,) = (line for line in cleaned(f"{header}the disk is slow\n") if line.text)
    assert (line.text, line.entry.level) == ("the disk is slow", "warning")
    assert "10:30:16" in line.stamp
