"""The output options that several commands share, and the reports that they ask for."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import cached_property, partial, wraps
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click
from msgspec import Struct

from tracetool import pipeline
from tracetool.cli.output import complain, printing, write_all, write_whole
from tracetool.cli.overwriting import refuse_overwriting, replaces
from tracetool.credentials import masked
from tracetool.diagnose.causes import Catalogue
from tracetool.diagnose.frames.roles import Roles, project_roles
from tracetool.inputs.files import Log
from tracetool.job.failures import Failure
from tracetool.known import read_known
from tracetool.lines.tone import Tone, tone_of_text
from tracetool.model import Note
from tracetool.render import FORMATS

if TYPE_CHECKING:
    from tracetool.render.view import View

# A CI service reads a pass or a failure from these, so they always cover the whole input.
VERDICT_FORMATS = ("github", "junit", "sarif")


class Options(Struct):
    format: str
    reports: tuple[tuple[str, str], ...]
    full: bool
    only: str | None
    check: bool
    known: frozenset[str] | None
    roles: Roles | None
    causes: Catalogue | None
    symbols: tuple[Path, ...]
    source: tuple[Path, ...]

    @property
    def formats(self) -> set[str]:
        return {self.format, *(format for format, _ in self.reports)}

    @property
    def report_paths(self) -> list[str]:
        return [path for _, path in self.reports]

    @property
    def settings(self) -> pipeline.Settings:
        return pipeline.Settings(
            roles=self.roles,
            symbols=self.symbols,
            known=self.known or frozenset(),
            keep_all="json" in self.formats or self.only is not None,
            causes=self.causes,
            sources=self.source or [Path()],
            keeps_values=self.full or self.only is not None or "html" in self.formats,
        )


def _split_reports(ctx: click.Context, _: click.Parameter, values: tuple[str, ...]) -> object:
    """Checked before the log is read, since a pipe cannot be read twice."""
    reports = tuple(value.partition(":")[::2] for value in values)
    for at, (format, path) in enumerate(reports):
        if format not in FORMATS or not path:
            raise click.BadParameter(f"use FORMAT:PATH, with one of {', '.join(FORMATS)}")
        if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
            raise click.BadParameter(f"{path!r} is not a file in an existing folder")
        if any(other != format and replaces(path, earlier) for other, earlier in reports[:at]):
            raise click.BadParameter(f"two formats cannot share the file {path!r}")
    return reports


def loaded_files() -> list[str]:
    """The files that this command's options were read from."""
    files: list[str] = click.get_current_context().meta.setdefault("tracetool.loaded", [])
    return files


def loaded_by(load: Callable[[str], object]) -> Callable[..., object]:
    """An option's callback, which gives what `load` makes of the file, or exits with 2."""

    def callback(ctx: click.Context, _: click.Parameter, path: str | None) -> object:
        if not path or ctx.resilient_parsing:
            return None
        loaded_files().append(path)
        try:
            return load(path)
        except OSError as error:
            complain(f"cannot read {path}: {error.strerror}")
        except ValueError as error:
            complain(str(error))
        ctx.exit(2)

    return callback


def _project_causes(path: str) -> Catalogue:
    from tracetool.diagnose.causes.project import project_causes

    return project_causes(path)


FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
check_option = click.option(
    "--check",
    is_flag=True,
    help="Exit with 1 if there is an exception, signal or hang that is not known.",
)
known_option = click.option(
    "--known",
    type=click.Path(dir_okay=False),
    callback=loaded_by(read_known),
    help="Fingerprints of known failures, one a line.",
)
OPTIONS = (
    click.option(
        "--format",
        type=click.Choice(FORMATS),
        default="text",
        metavar="FORMAT",
        help=f"One of {', '.join(FORMATS)}; text by default.",
    ),
    click.option(
        "--report",
        "reports",
        multiple=True,
        metavar="FORMAT:PATH",
        callback=_split_reports,
        help="Also write that format to a file. Repeatable.",
    ),
    click.option("--full", is_flag=True, help="Fold and shorten nothing."),
    click.option(
        "--only",
        metavar="WHAT",
        help="Print one part in detail: an origin (rank3), a thread (thread2), a test or a "
        "fingerprint.",
    ),
    check_option,
    known_option,
    click.option(
        "--roles",
        type=click.Path(dir_okay=False),
        callback=loaded_by(project_roles),
        help="The project's own frame roles, in TOML.",
    ),
    click.option(
        "--causes",
        type=click.Path(dir_okay=False),
        callback=loaded_by(_project_causes),
        help="The project's own known causes, in TOML.",
    ),
    click.option(
        "--symbols",
        type=FOLDER,
        multiple=True,
        metavar="DIR",
        help="Where to look for binaries. Repeatable.",
    ),
    click.option(
        "--source",
        type=FOLDER,
        multiple=True,
        metavar="DIR",
        help="Where to look for source files; the working directory by default. Repeatable.",
    ),
)


def report_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the output options, and passes them to the command as `options`."""

    @wraps(command)
    def with_options(**values: Any) -> None:
        options = Options(*(values.pop(name) for name in Options.__struct_fields__))
        refuse_overwriting("--report", options.report_paths, loaded_files())
        if options.only is not None and options.format in VERDICT_FORMATS:
            raise click.UsageError(f"--only would hide failures from --format {options.format}")
        command(options=options, **values)

    decorated: Callable[..., None] = with_options
    for option in reversed(OPTIONS):
        decorated = option(decorated)
    return decorated


def analyse(logs: Iterable[Log], options: Options) -> pipeline.Result:
    result = pipeline.run(logs, options.settings)
    for error in result.errors:
        complain(f"cannot read {error.filename}: {error.strerror}")
        note_loss(result, f"{Log(error.filename).name} was not read ({error.strerror})")
    return result


def note_loss(result: pipeline.Result, text: str) -> None:
    """Keeps the report, once it is saved, from passing for that of a clean log."""
    result.notes.append(Note(masked(text), is_loss=True))


def deliver(
    result: pipeline.Result, options: Options, to_stderr: bool = False, quiet: bool = False
) -> int:
    """Report, and give the exit status. If `quiet`, a clean log prints nothing."""
    reports = Reports(result, options)
    outputs = [(path, partial(reports.write, format, path)) for format, path in options.reports]
    is_wrong_call = False
    if not quiet or any(_is_news(failure, options.format) for failure in result.failures):
        printed = reports.of_part(options.only) if options.only is not None else reports
        is_wrong_call = printed is None
        # What was run, or passed through, cannot simply be read again.
        if printed or to_stderr:
            stream = sys.stderr if to_stderr else sys.stdout
            outputs.append(("the report", partial((printed or reports).print, stream)))
    if "github" in options.formats and (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
        outputs.append(("the step summary", partial(reports.add_step_summary, summary)))
    if not write_all(outputs) or result.errors or is_wrong_call:
        return 2
    if options.check and any(failure.fails_check for failure in result.failures):
        return 1
    return check_losses(result.notes) if options.check else 0


def _is_news(failure: Failure, format: str) -> bool:
    """False for a warning, and for a bare exit status, which a person at the shell has already."""
    ending = failure.ending
    if format == "text" and ending and ending.is_status_of_command:
        return any(tone_of_text(quote.text) >= Tone.TROUBLE for quote in failure.excerpt)
    return failure.incident.kind != "warning"


def check_losses(notes: list[Note]) -> int:
    """The status of a `--check` that found no new failure. What was not read may hold one."""
    losses = [note.text for note in notes if note.is_loss]
    if losses:
        complain(f"--check cannot pass: {losses[0]}")
    return 2 if losses else 0


class Reports:
    """A format's module is imported only if it is used."""

    def __init__(self, result: pipeline.Result, options: Options) -> None:
        self.result, self.options = result, options

    @cached_property
    def view(self) -> "View":
        from tracetool.render.view import View

        return View(self.result, self.options.source or [Path()], self.options.full)

    def of_part(self, part: str) -> "Reports | None":
        """The reports on one part. If there is no such part, None and a complaint."""
        from tracetool.render.view import only

        try:
            reports = Reports(only.narrowed(self.result, part), self.options)
        except only.NoSuchPart as error:
            complain(str(error))
            return None
        reports.view = only.view_of(reports.result, self.view, part)
        return reports

    def render(self, format: str) -> str:
        module = import_module(f"tracetool.render.formats.{format}")
        text: str = module.render(self.result if format == "json" else self.view)
        return text

    def write(self, format: str, path: str) -> None:
        write_whole(path, self.render(format).encode(errors="replace"))

    def print(self, stream: TextIO) -> None:
        if self.options.format == "text":
            from tracetool.render.formats.text import show

            with printing(stream):
                show(self.view, stream)
        else:
            with printing(stream, "utf-8"):
                stream.write(self.render(self.options.format))

    def add_step_summary(self, path: str) -> None:
        from tracetool.render.formats.github import step_summary

        with open(path, "ab") as file:
            file.write(step_summary(self.view, used_bytes=file.tell()).encode())
