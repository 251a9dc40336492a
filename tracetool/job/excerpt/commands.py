"""The step or the command that a headline names."""

from tracetool.job.excerpt.stretch import Stretch
from tracetool.lazy import regex

ECHOED_COMMAND = regex(
    r"(?P<prompt>\$|\++) (?!echo |exit|set )(?P<command>[a-z./~][\w./~+-]*(?: .*)?)"
)
DIFF_LINE = ("- ", "@@", "? ")


def step_at(number: int, stretch: Stretch) -> str | None:
    """The service's name for the step, a verdict's, or else the command that a shell echoed."""
    step = stretch.run.step
    named = [ending for ending in stretch.endings if ending.step]
    names = [ending.step for ending in named if ending.reporter == "service"]
    names += [step.name if step else None, *(ending.step for ending in named)]
    if name := next(filter(None, names), None):
        return name
    lines = stretch.ranking.lines if step else stretch.above(number)
    # A diff's lines begin with `+` too.
    is_diff = any(line.text.startswith(DIFF_LINE) for line in lines)
    echoes = [ECHOED_COMMAND.match(line.text) for line in lines if line.number <= number]
    # A service echoes a step's command with `$`, and a script its own with `+`.
    own = [echo for echo in echoes if echo and step and echo["prompt"] == "$"]
    commands = own or [echo for echo in echoes if echo and echo["prompt"] != "$" and not is_diff]
    return commands[-1]["command"] if commands else None
