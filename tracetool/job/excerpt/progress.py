"""How far a run had got when it failed."""

from msgspec import Struct

from tracetool.lazy import regex
from tracetool.lines.line import Line
from tracetool.lines.times import stamp_of
from tracetool.lines.tone import Tone, tone_of
from tracetool.stamp import Stamp

COUNTER = regex(
    r"(?i)(?<![a-z/])(?P<name>epoch|step|iter(?:ation)?|batch|round)['\"]?[ :=#\[(]{1,8}"
    r"(?P<value>\d{1,9}(?:\.\d{1,2})?(?: ?/ ?\d{1,9})?)\b"
)
BAR = regex(r"\| *(?P<done>\d{1,9})/(?P<total>\d{1,9}) \[")
POSITION = regex(f"{COUNTER.pattern}|{BAR.pattern}")
NAN_LOSS = regex(r"(?i)loss\w{0,20}['\"]?[ :=]{1,4}(?:tensor\()?-?nan\b")
COLUMNS = 400
# Zones differ by half hours, and a job that works prints something this often.
ZONE_SECONDS, LOG_INTERVAL = 1_800, 300


class Progress(Struct, frozen=True):
    """Any member may be unknown."""

    # Such as `epoch 3, step 1200/5000`.
    position: str | None
    position_line: int | None
    # The first line with a loss of NaN.
    nan_line: int | None
    # The seconds since the run's start, and since its last line.
    duration: float | None
    silence: float | None


def progress_of(
    above: list[Line], start: Stamp | None, end: Stamp | None, is_reported: bool
) -> Progress:
    """By the lines above a failure. If that `is_reported`, its time is by another's clock."""
    working = [line for line in above if tone_of(line) is Tone.PROGRESS]
    last = next((line for line in reversed(working) if POSITION.search(line.text[:COLUMNS])), None)
    with_nan = (line.number for line in working if NAN_LOSS.search(line.text[:COLUMNS]))
    # An unstamped line may have been printed at any time since the last stamp.
    said = [line for line in above if tone_of(line) is not Tone.TEARDOWN]
    last_stamp = stamp_of(said[-1].stamp) if said else None
    silence = _seconds(last_stamp, end)
    if silence and is_reported and _may_be_a_zone(silence):
        silence, end = None, last_stamp
    return Progress(
        _position_in(last.text[:COLUMNS]) if last else None,
        last.number if last else None,
        nan_line=next(with_nan, None),
        duration=_seconds(start, end),
        silence=silence,
    )


def _seconds(start: Stamp | None, end: Stamp | None) -> float | None:
    """None also where only one of the two states its zone."""
    if not (start and end) or (start.utc_offset is None) != (end.utc_offset is None):
        return None
    return end.since(start)


def _may_be_a_zone(seconds: float) -> bool:
    """A scheduler's clock may be hours ahead of a container's."""
    return seconds >= 3_600 and seconds % ZONE_SECONDS < LOG_INTERVAL


def _position_in(text: str) -> str | None:
    counters = {
        found["name"].lower(): found["value"].replace(" ", "") for found in COUNTER.finditer(text)
    }
    words = [f"{name} {value}" for name, value in counters.items()][:2]
    # A bar that is full belongs to work that was done, and an empty one says nothing.
    if (bar := BAR.search(text)) and bar["done"] not in ("0", bar["total"]):
        words.append(f"{bar['done']}/{bar['total']}")
    return ", ".join(words) or None
