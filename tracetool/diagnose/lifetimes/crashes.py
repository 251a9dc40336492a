"""The mistakes that crash a process at start-up, at exit, or as a library comes or goes."""

from tracetool.diagnose.errors import find_role, in_culprit, message_of
from tracetool.diagnose.frames.phases import when
from tracetool.diagnose.lifetimes.crash_scene import MISUSES_OF_MEMORY, Crash
from tracetool.diagnose.lifetimes.handlers import read_handler
from tracetool.diagnose.lifetimes.table import (
    DEFINE_ONCE,
    NO_EXIT_IN_HANDLER,
    NO_EXIT_IN_WORKER,
    ONE_EXIT,
    RELEASE_GPU,
    Sighting,
    Table,
)
from tracetool.diagnose.rule import Explanation
from tracetool.diagnose.words import called, listed
from tracetool.lazy import regex
from tracetool.model import Finding, Incident
from tracetool.symbols.names import base_name

# These findings say how a crash showed, and a row of the table says why.
SYMPTOMS = (*MISUSES_OF_MEMORY, "joinable-thread")
CUDA_IS_GONE = regex(r"driver shutting down|cudaErrorCudartUnloading|ERROR_DEINITIALIZED")
SELF_JOIN = "Resource deadlock avoided"
FORCED_END = regex(r"^std::terminate$|pthread_unwind|unwind_cleanup|__cxa_end_catch")
ESCAPED = "An exception escaped from it, where nothing can catch it."

MISTAKES = Table[Crash]()
EXPLANATIONS = [
    Explanation(
        "exit-crash",
        "the process crashed while it was exiting",
        "The fault, or an uncaught exception, happened while exit handlers or static destructors "
        "ran, in that thread or in another. Statics are destroyed in the reverse order of their "
        "construction, and other threads run on meanwhile.",
        "`tracetool run --catch` names the statics that are already destroyed, and "
        "`-fsanitize=address` shows who freed what is used.",
        [
            "Stop and join all threads before main returns. Allocate a static that must outlive "
            "the others with new, and leak it."
        ],
    ),
    Explanation(
        "init-crash",
        "a static initialiser crashed",
        "The fault, or an uncaught exception, happened while a static was initialised, before main "
        "or under dlopen. The statics of different files are initialised in no defined order.",
        "Build with `-fsanitize=address`, and run with "
        "`ASAN_OPTIONS=check_initialization_order=1:strict_init_order=1`.",
        ["Make the static a function-local one, or do the work in a function that main calls."],
    ),
]


def explain_crash(incident: Incident, findings: list[Finding]) -> list[Finding]:
    """The findings, with the mistake in a lifetime that the crash shows, if it shows one."""
    if not incident.failed or incident.kind == "warning" or not _may_have_crashed(incident):
        return findings
    handlers = [read_handler(incident, stage) for stage in incident.stages]
    crash = Crash(incident, handlers, handlers[0], {finding.rule: finding for finding in findings})
    if crash.handler.stage.is_guessed or not (mistake := MISTAKES.finding(crash)):
        return findings
    _add_threads(mistake, crash)
    causes = [finding for finding in findings if finding.rule not in (*SYMPTOMS, mistake.rule)]
    explained = ("joinable-thread", "null-dereference") if crash.victim else ("joinable-thread",)
    symptoms = [
        finding
        for finding in findings
        if finding.rule in SYMPTOMS and finding.rule not in explained
    ]
    # One fix is given. Another cause has the better one, unless a static was misused.
    ordered = [mistake, *causes, *symptoms] if crash.victim else [*causes, mistake, *symptoms]
    for finding in ordered[1:]:
        finding.advice = ""
    return ordered


def _may_have_crashed(incident: Incident) -> bool:
    """A paste of one thread that waits for nothing may lack the line with its signal."""
    if not incident.reading:
        return True
    is_live = incident.error or incident.facts.pid or incident.facts.timed_out
    is_running = [thread.state for thread in incident.reading.threads] == ["running"]
    return is_running and not (is_live or find_role(incident, "wait-mutex"))


def _add_threads(mistake: Finding, crash: Crash) -> None:
    """The thread that failed, and those that are in the phase."""
    incident, phase = crash.incident, crash.handler.stage.phase
    others = [handler for handler in crash.handlers[1:] if handler.stage.phase == phase][:1]
    positions = [incident.failed[0], *(handler.stage.stack for handler in (crash.handler, *others))]
    stacks = list(dict.fromkeys(positions))
    mistake.threads = [thread for at in stacks if (thread := incident.stacks[at].thread)]
    mistake.evidence += [at for handler in others for at in handler.evidence]
    if incident.reading:
        mistake.confidence = "possible"
    else:
        mistake.stacks = stacks


@MISTAKES.row(
    "exit-crash",
    "exit",
    headline="Python ended a daemon thread inside C++",
    advice="Stop the thread and join it before Python exits, for example in an atexit handler.",
)
def daemon_ended(crash: Crash) -> Sighting | None:
    incident = crash.incident
    is_unwinding = find_role(incident, "forced-unwind") and find_role(incident, "wait-gil")
    # clang, and a `catch`, abort only once those frames are unwound.
    is_pythons = find_role(incident, "interpreter") and not crash.is_in_handler
    is_unwound = is_pythons and any(
        FORCED_END.search(frame.name or "") for frame in crash.stack.frames
    )
    is_early = crash.handler.is_under("python-join") or find_role(incident, "thread-destructor")
    if not (is_unwinding or (is_unwound and not (is_early or find_role(incident, "throwing")))):
        return None
    summary = (
        f"Python was shutting down, and ended this daemon thread{in_culprit(incident)} when it "
        "asked for the GIL. That unwinds its stack, which a destructor, `noexcept` and "
        "`catch (...)` do not allow."
    )
    return crash.seen("likely", summary)


@MISTAKES.row(
    "exit-crash",
    "exit",
    headline="a thread failed as Python shut down",
    advice="Stop and join every thread that runs native code before Python exits, for example "
    "in an atexit handler.",
)
def thread_outlives_python(crash: Crash) -> Sighting | None:
    # While Python joins its threads and runs atexit handlers, nothing is destroyed yet.
    if crash.is_in_handler or not crash.handler.is_under("python-teardown"):
        return None
    summary = f"{crash.failing_thread} {crash.failed} while Python was destroying its modules."
    return crash.seen("likely", summary)


@MISTAKES.row(
    "exit-crash",
    "exit",
    headline="a worker called exit(), and {name} joins that worker",
    advice=NO_EXIT_IN_WORKER,
)
def joins_itself(crash: Crash) -> Sighting | None:
    handler = crash.handler
    # As clang unwinds from the failed join, it destroys the thread, which is still joinable.
    is_unwound = "joinable-thread" in crash.findings and handler.own_caller
    if not (crash.is_in_handler and (is_unwound or SELF_JOIN in message_of(crash.incident))):
        return None
    summary = f"{crash.context}, since {handler.caller} called exit(). A thread cannot join itself."
    return crash.seen("likely", summary)


@MISTAKES.row(
    "joinable-thread",
    "exit",
    "unload",
    headline="{name} has a thread that was never joined",
    advice="Stop and join the thread of {object} before {ending}, or give it an owner whose "
    "destructor does. Detach it only if it uses no statics.",
)
def still_joinable(crash: Crash) -> Sighting | None:
    found = crash.findings.get("joinable-thread")
    # A core may lack the message, but an exception would have left its frames.
    reporting = [frame.name for frame in crash.stack.frames if "machinery" in frame.roles]
    is_bare = reporting[-1:] == ["std::terminate"] and not crash.is_throw
    if not ((found or is_bare) and crash.is_in_handler and crash.handler.is_native):
        return None
    summary = f"{crash.context}. Its std::thread was neither joined nor detached, which aborts."
    return crash.seen("certain" if found and found.confidence == "certain" else "likely", summary)


@MISTAKES.row(
    "exit-crash", "exit", "unload", headline="{name} is destroyed twice", advice=DEFINE_ONCE
)
def defined_twice(crash: Crash) -> Sighting | None:
    for running in crash.statics("being destroyed"):
        for done in crash.statics("destroyed"):
            if done.name == running.name and done.library != running.library:
                libraries = listed(
                    base_name(static.library or "a library") for static in (done, running)
                )
                summary = (
                    f"{crash.context} a second time. {libraries} both define it: the loader made "
                    "it one object, and each destroys it."
                )
                return crash.seen("certain", summary)
    return None


@MISTAKES.row(
    "exit-crash",
    "exit",
    headline="{name} uses Python after it has shut down",
    advice="Release the Python objects of {object} earlier, in a handler given to Python's atexit "
    "module, or skip that once Py_IsInitialized() is false.{or_leak}",
)
def after_python(crash: Crash) -> Sighting | None:
    call = crash.handler.calls("interpreter")
    if not (call and crash.is_in_handler and crash.handler.is_native):
        return None
    summary = f"{crash.context}, which calls {called(call)}. Python has been finalized by then."
    return crash.seen("likely", summary)


@MISTAKES.row(
    "exit-crash",
    "exit",
    headline="{name} uses the GPU after its runtime has shut down",
    advice=RELEASE_GPU,
)
def after_cuda(crash: Crash) -> Sighting | None:
    call = crash.handler.calls("gpu-runtime")
    is_said = CUDA_IS_GONE.search(message_of(crash.incident))
    if not ((call or is_said) and crash.is_in_handler and crash.handler.is_native):
        return None
    summary = (
        f"{crash.context}, which calls {called(call) if call else 'CUDA'}. The GPU's runtime "
        "shuts down in an exit handler too, which can run first."
    )
    return crash.seen("likely", summary)


@MISTAKES.row("exit-crash", "exit", headline="two threads are in exit()", advice=ONE_EXIT)
def two_exits(crash: Crash) -> Sighting | None:
    callers = crash.exiting_callers
    if not callers[1:]:
        return None
    summary = (
        f"two threads are in exit(), one for {callers[0]} and one for {callers[1]}, and share out "
        f"the destructors. While {crash.handler.doing}, {crash.failing_thread} {crash.failed}."
    )
    return crash.seen("likely", summary + crash.use, second=callers[1])


@MISTAKES.row(
    "exit-crash", "exit", headline="a signal handler called exit()", advice=NO_EXIT_IN_HANDLER
)
def handler_exits(crash: Crash) -> Sighting | None:
    handler = crash.handler
    if not (crash.is_in_handler and handler.is_under("signal-frame") and handler.is_native):
        return None
    summary = (
        f"{crash.context}, which {crash.failed}. A signal handler, {handler.caller}, called "
        "exit(), so the code that it interrupted may have left objects half changed."
    )
    return crash.seen("likely", summary)


@MISTAKES.row(
    "exit-crash",
    "exit",
    headline="a thread_local's destructor ran after the statics'",
    advice="Join that thread before main returns, or make {victim} outlive it: allocate it with "
    "new, and leak it.",
)
def late_thread_local(crash: Crash) -> Sighting | None:
    """A sighting if a thread crashed as it ended, while another ran a native exit handler."""
    ending = next(
        (handler for handler in crash.handlers[1:] if handler.stage.stack in crash.incident.failed),
        None,
    )
    if not (ending and ending.stage.phase == "thread-end" and crash.handler.is_native):
        return None
    summary = (
        f"{crash.context}. Meanwhile {crash.failing_thread} is ending, and is {ending.doing}. It "
        f"{crash.failed}."
    )
    return crash.seen("likely", summary + crash.use)


@MISTAKES.row(
    "exit-crash",
    "exit",
    "unload",
    headline="a thread runs on among destroyed statics",
    advice="Stop and join that thread before {ending}. If it must run on, make {victim} outlive "
    "it: allocate it with new, and leak it.",
)
def thread_runs_on(crash: Crash) -> Sighting | None:
    handler = crash.handler
    if crash.is_in_handler or not handler.is_native:
        return None
    if crash.incident.stacks[handler.stage.stack].purpose == "history":
        summary = f"it {crash.failed}, on memory that was freed {when(handler.stage)}"
        return crash.seen("certain", f"{summary}, in {handler.doing}.")
    summary = f"{crash.context}. Meanwhile {crash.failing_thread} ran on, and {crash.failed}."
    return crash.seen(
        "likely" if crash.is_misuse or crash.victim else "possible", summary + crash.use
    )


@MISTAKES.row(
    "exit-crash",
    "exit",
    "unload",
    headline="{name} uses {victim}, which is gone",
    advice="Statics are destroyed in the reverse order of their construction. Make {victim} "
    "last until {code} has run: construct it first, or allocate it with new and leak it.",
)
def dead_static(crash: Crash) -> Sighting | None:
    # The main thread's thread_locals are destroyed before any static.
    if not (crash.victim and crash.handler.is_native) or crash.handler.is_thread_local:
        return None
    summary = f"{crash.context}, which {crash.failed}.{crash.use}"
    return crash.seen("certain" if crash.victim.is_proven else "likely", summary)


@MISTAKES.row(
    "exit-crash",
    "exit",
    headline="{name} uses a static that is gone",
    advice="Statics are destroyed in the reverse order of their construction. Make {victim} last "
    "until {code} has run: construct it first, or allocate it with new and leak it.",
)
def freed_at_exit(crash: Crash) -> Sighting | None:
    stacks = crash.incident.stacks
    freeing = [
        handler for handler in crash.handlers if stacks[handler.stage.stack].purpose == "history"
    ]
    if not (freeing and crash.handler.is_native):
        return None
    summary = (
        f"{crash.context}, which {crash.failed}. It used memory that was freed just before, in "
        f"{freeing[0].doing}."
    )
    return crash.seen("certain", summary, victim=freeing[0].short_name)


@MISTAKES.row(
    "exit-crash",
    "exit",
    "unload",
    headline="{work} threw",
    advice="Catch the exception inside {code}, or do the work that can fail in a close() that "
    "is called earlier.",
)
def destructor_throws(crash: Crash) -> Sighting | None:
    is_found = crash.is_throw and crash.handler.is_native
    return crash.seen("certain", f"{crash.context}. {ESCAPED}") if is_found else None


@MISTAKES.row(
    "exit-crash",
    "exit",
    headline="a library's static frees memory that is already free",
    advice="See whether two libraries define the same global (`nm -DC`): then define it in one "
    "library only, or give it hidden visibility. `tracetool run --catch` names the static, "
    "and -fsanitize=address shows who freed the memory first.",
)
def library_frees_twice(crash: Crash) -> Sighting | None:
    handler = crash.handler
    is_librarys = handler.stage.library and handler.is_native and not crash.statics("destroyed")
    if not ("heap-corruption" in crash.findings and is_librarys and handler.runs_only_destructors):
        return None
    summary = (
        f"{crash.context}, and the allocator failed under {handler.stage.library}. A usual "
        "cause is a global that two libraries define, so that each destroys it."
    )
    return crash.seen("likely", summary)


@MISTAKES.row(
    "exit-crash",
    "exit",
    headline="{work} failed",
    advice="See what {code} uses that may be gone by then, and make that outlive it, or do this "
    "work in an explicit shutdown before main returns. -fsanitize=address shows who freed what.",
)
def handler_fails(crash: Crash) -> Sighting | None:
    summary = f"{crash.context}, which {crash.failed}.{crash.use}"
    return crash.seen("certain", summary) if crash.handler.is_native else None


@MISTAKES.row(
    "init-crash", "start-up", "load", headline="two libraries define one global", advice=DEFINE_ONCE
)
def defined_twice_at_load(crash: Crash) -> Sighting | None:
    if not (crash.incident.error and crash.incident.error.type == "odr-violation"):
        return None
    summary = f"{when(crash.handler.stage)}, the sanitizer found a global that is defined twice."
    return crash.seen("certain", summary, object="the global")


@MISTAKES.row(
    "init-crash",
    "start-up",
    "load",
    headline="{victim} is not yet constructed",
    advice="The initialisation order of statics is that of their definitions, and between files it "
    "is not defined. Make {victim} a function-local static, which is constructed on first use.",
)
def init_order(crash: Crash) -> Sighting | None:
    if crash.incident.error and crash.incident.error.type == "initialization-order-fiasco":
        summary = f"{crash.context}, which {crash.failed}. It used a static that is not yet"
        return crash.seen("certain", f"{summary} constructed, as the sanitizer saw.")
    if not (crash.victim and crash.is_misuse and crash.handler.is_native):
        return None
    who = "which" if crash.is_in_handler else f"and {crash.failing_thread}"
    state = "still all zeros:" if crash.victim.is_proven else "most likely"
    summary = (
        f"{crash.context}, {who} {crash.failed}. It used {crash.victim}, which is {state} not "
        "yet constructed."
    )
    return crash.seen("likely", summary)


@MISTAKES.row(
    "init-crash",
    "start-up",
    "load",
    headline="{work} threw",
    advice="Fix what the message names. To be able to catch it, do this work in an init function "
    "that main calls, or make {object} a function-local static, built on first use.",
)
def constructor_throws(crash: Crash) -> Sighting | None:
    is_found = crash.is_throw and crash.is_in_handler and crash.handler.is_native
    return crash.seen("certain", f"{crash.context}. {ESCAPED}") if is_found else None


@MISTAKES.row(
    "init-crash",
    "start-up",
    "load",
    headline="{work} failed",
    advice="If {code} uses a static of another file or library, that is the initialisation order: "
    "make that one a function-local static. Otherwise check its inputs, or move this work to an "
    "init function that main calls.",
)
def initialiser_fails(crash: Crash) -> Sighting | None:
    if not (crash.is_in_handler and crash.handler.is_native):
        return None
    guess = " It may have used a static that is not yet constructed." if crash.is_bad_access else ""
    return crash.seen("certain", f"{crash.context}, which {crash.failed}.{guess}")
