"""One part of a report in detail, for `--only`, and the names of the parts that a report omits."""

from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from tracetool.diagnose.words import clip, listed, origins_in_words, threads_in_words
from tracetool.job.excerpt.quoting import quoted_lines
from tracetool.job.failures import Failure
from tracetool.job.ranks import rank_of_file
from tracetool.model import Stack
from tracetool.pipeline import Result
from tracetool.render.view import FailureView, View, verdict
from tracetool.render.view.stacks import StackView, all_stacks
from tracetool.render.view.verdict import is_plain_warning

MAX_LISTED, MAX_HINTS, TITLE_WIDTH = 12, 3, 70


class NoSuchPart(ValueError):
    """The message lists the parts that there are."""


def narrowed(result: Result, part: str) -> Result:
    """The result with only the failures of that origin, thread, test or fingerprint."""
    failures = result.unmerged_failures
    exact = [failure for failure in failures if _is_named(failure, part)]
    chosen = exact or [failure for failure in failures if part in (failure.incident.test or "")]
    if not chosen:
        raise NoSuchPart(f"--only: there is no {part!r} in the input. {_parts_in_words(result)}")
    order = {failure.incident.fingerprint: at for at, failure in enumerate(result.failures)}
    firsts: dict[str, Failure] = {}
    # A cause of the last run says more than its repeats in earlier ones.
    for failure in sorted(chosen, key=lambda failure: failure.effect != "fatal"):
        first = firsts.setdefault(failure.incident.fingerprint, _in_detail(failure))
        first.count, first.origins = first.count + failure.count, first.origins | failure.origins
    shown = [firsts[key] for key in sorted(firsts, key=order.__getitem__)]
    # A cause is a position in the whole report.
    copies = {failure.incident.order: failure.incident for failure in shown}
    incidents = [incident for failure in chosen for incident in failure.incidents]
    incidents = [copies.get(one.order) or replace(one, cause=None) for one in incidents]
    incidents.sort(key=lambda incident: incident.order)
    excerpt = quoted_lines(shown[0])
    return replace(result, failures=shown, incidents=incidents, excerpt=excerpt, ranks=[])


def _is_named(failure: Failure, part: str) -> bool:
    incident = failure.incident
    if part in (incident.fingerprint, incident.test) or part in _origins(failure):
        return True
    return part.startswith("thread") and any(_is_thread(stack, part) for stack in incident.stacks)


def _origins(failure: Failure) -> list[str]:
    """Where no line says whose it is, the name of its file may."""
    rank = rank_of_file(failure.run.path)
    return list(failure.origins) or ([] if rank is None else [f"rank{rank}"])


def _is_thread(stack: Stack, part: str) -> bool:
    return stack.thread is not None and part == f"thread{stack.thread}"


def _in_detail(failure: Failure) -> Failure:
    """A copy with a count of 0, which quotes what its process printed before it."""
    quotes = sorted({*failure.preceding, *failure.excerpt}, key=lambda quote: quote.line)
    return replace(failure, incident=replace(failure.incident, cause=None), excerpt=quotes, count=0)


def _parts_in_words(result: Result) -> str:
    failures = result.unmerged_failures
    origins = [origin for failure in failures for origin in _origins(failure)]
    stacks = (stack for failure in failures for stack in failure.incident.stacks)
    threads = dict.fromkeys(stack.thread for stack in stacks if stack.thread)
    tests = [test for failure in failures for test in failure.tests]
    fingerprints = [failure.incident.fingerprint for failure in result.failures]
    kinds = [
        origins and f"{origins_in_words(origins)} (such as {origins[0]})",
        threads and f"{threads_in_words(threads)} (such as thread{next(iter(threads))})",
        tests and f"the tests {listed(tests, MAX_LISTED)}",
        fingerprints and f"the fingerprints {listed(fingerprints, MAX_LISTED)}",
    ]
    parts = "; ".join(str(kind) for kind in kinds if kind)
    return f"It has failures or stacks of {parts}" if parts else "It has no failure and no stack"


class ThreadView(FailureView):
    """A failure that shows the stacks of one thread."""

    def __init__(self, whole: FailureView, part: str) -> None:
        super().__init__(whole.failure, whole.sources, True, whole.lead)
        stacks = self.incident.stacks
        self.positions = [at for at, stack in enumerate(stacks) if _is_thread(stack, part)]

    def stacks_within(self, rows: int) -> tuple[list[StackView], list[str]]:
        views, reading = all_stacks(self.incident), self.incident.reading
        doing = {thread.position: thread.doing for thread in reading.threads} if reading else {}
        for position in doing.keys() & self.positions:
            views[position].heading += f": {doing[position]}"
        return [views[position] for position in self.positions], []

    @cached_property
    def excerpt(self) -> list[tuple[int, str]]:
        culprit = self.incident.culprit
        return super().excerpt if culprit and culprit.stack in self.positions else []


def view_of(narrow: Result, whole: View, part: str) -> View:
    """The view of a narrowed result: nothing folded, and of the job only what led to this part."""
    view = View(narrow, whole.sources.folders, full=True)
    view.ending, view.decisions = whole.ending, []
    view.course = verdict.progress(narrow.failures[0])
    if cause := narrow.failures[0].cause:
        title = clip(cause.incident.title, TITLE_WIDTH)
        view.course.append(f"Its cause (--only {_name_of(cause, [])}): {title}")
    threads = [ThreadView(failure, part) for failure in view.failures]
    if all(thread.positions for thread in threads):
        view.failures = list(threads)
    return view


def hint(view: View, detailed: list[FailureView], stack_rows: int) -> str:
    """`More: --only rank0 · --only thread4`, for what a report with these failures leaves out."""
    if view.full or not detailed:
        return ""
    shown = [origin for failure in detailed for origin in failure.origins]
    others = [failure.failure for failure in view.failures if failure not in detailed]
    others = [failure for failure in others if not is_plain_warning(failure)]
    if detailed[0].effect == "earlier" and detailed[0].incident.stacks:
        others.insert(0, detailed[0].failure)
    names = [_name_of(failure, shown) for failure in others[:MAX_HINTS]]
    names += _omitted_thread(detailed[0], stack_rows)
    options = " · ".join(f"--only {name}" for name in dict.fromkeys(names))
    return f"More: {options}" if names else ""


def _name_of(failure: Failure, shown_origins: Iterable[str]) -> str:
    """The plainest name that tells it from what is shown, and needs no quotes in a shell."""
    names = [*failure.tests, *(name for name in failure.origins if name not in shown_origins)]
    plain = (name for name in names if name.replace(".", "_").isidentifier())
    return next(plain, failure.incident.fingerprint)


def _omitted_thread(failure: FailureView, stack_rows: int) -> list[str]:
    """One thread whose stack differs from those that have rows, if there is one."""
    views, lines = failure.stacks_within(stack_rows)
    stacks = failure.incident.stacks if lines else []
    tops = {id(view.rows[0].frames[0]) for view in views if view.rows and view.rows[0].frames}
    shown = [_calls(stack) for stack in stacks if id(stack.frames[0]) in tops]
    omitted = (stack for stack in stacks if stack.thread and _calls(stack) not in shown)
    return [f"thread{stack.thread}"] if (stack := next(omitted, None)) else []


def _calls(stack: Stack) -> list[str | None]:
    return [frame.name for frame in stack.frames]
