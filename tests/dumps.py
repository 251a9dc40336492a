"""Writes dumps of threads that wait, as gdb and PyStack print them. Frames are innermost first."""

import io

import pytest
from reading import culprit, incident_of, report_of

from tracetool import pipeline
from tracetool.inputs.files import Log

# The addresses of three objects.
A, B, C = 0x55550000A000, 0x55550000B000, 0x55550000C000
HANDLER = "<signal handler called>"
TIME_LIMIT = "tracetool: the time limit struck\n"


def dump(*threads, pid=101):
    """The first thread's LWP is the pid, and the others count on from it."""
    text = ""
    for number, frames in enumerate(threads, 1):
        text += f"\nThread {number} (Thread {pthread(number):#x} (LWP {pid + number - 1})):\n"
        text += backtrace(frames)
    return text


def backtrace(frames):
    return "".join(
        f"#{at}  {frame}\n" if frame == HANDLER else f"#{at}  0x00007f01 in {frame}\n"
        for at, frame in enumerate(frames)
    )


def switched_to(number, frames):
    """One thread's stack, as a user asks for it in gdb."""
    target = f"Thread {pthread(number):#x} (LWP {100 + number})"
    text = f"(gdb) thread {number}\n[Switching to thread {number} ({target})]\n"
    return f"{text}(gdb) bt\n{backtrace(frames)}"


def pthread(number):
    return 0x7F000000 + number * 0x1000


def libc(name):
    return f"{name} () from /lib/libc.so.6"


def libpython(name):
    return f"{name} () from /usr/lib/libpython3.so"


def stack(*frames):
    """A bare name is a function of the program, and a list is several frames."""
    flat = [frame for other in frames for frame in (other if isinstance(other, list) else [other])]
    return [
        frame if " (" in frame or frame == HANDLER else f"{frame} () at app.cc:{len(frame)}"
        for frame in flat
    ]


def main(*frames):
    return stack(*frames, "main")


def worker(*frames):
    return stack(*frames, libc("start_thread"))


def locking(address, *callers, call="pthread_mutex_lock"):
    return [f"{call} (mutex={address:#x}) at ./nptl/lock.c:93", *callers]


def joining(number):
    return f"__pthread_clockjoin_ex (threadid={pthread(number)}) at ./nptl/join.c:102"


def method(name, this, line=None):
    return f"{name} (this={this:#x}) at app.cc:{line or len(name)}"


def crossing(wanted, held, **options):
    callers = method("Cell::take", wanted), method("Cell::give", held), "work () at app.cc:90"
    return locking(wanted + 8, *callers, **options)


def owner(waiter, holder, address=A + 8, wait="mutex"):
    """What `tracetool attach` read, by the threads' numbers."""
    return (
        f"tracetool: LWP {100 + waiter} waits for {wait} {address:#x} held by LWP {100 + holder}\n"
    )


def watched(wakes=0, size=0, percent=0, pid=101):
    return (
        f"tracetool: process {pid} was watched for 0.5 s\n"
        f"tracetool: LWP {pid} ran for {percent}% of that time, woke {wakes} times "
        f"and read or wrote {size} bytes\n"
    )


def pystack(*threads, pid=101):
    text = ""
    for lwp, frames in enumerate(threads, pid):
        text += f"Traceback for thread {lwp} (python) [] (most recent call last):\n"
        text += "".join(reversed(frames)) + "\n"
    return text


def native(name, module="libc.so.6"):
    return f'    (C) File "???", line 0, in {name} ({module})\n'


def python(name, code="", inside=(), file="/opt/app/app.py"):
    text = f'    (Python) File "{file}", line {len(name)}, in {name}\n'
    text += f"        {code or 'step()'}\n"
    return text + "".join(f"        # inside: with {statement}\n" for statement in inside)


def standard(name, file):
    return python(name, file=f"/usr/lib/python3.12/{file}")


MUTEX, CONDITION, TIMED, SEMAPHORE, JOIN = map(
    libc,
    (
        "pthread_mutex_lock",
        "pthread_cond_wait",
        "pthread_cond_timedwait",
        "sem_wait",
        "pthread_join",
    ),
)
READ, WRITE, POLL, SLEEP, FUTEX = map(libc, ("read", "write", "poll", "nanosleep", "syscall"))
FUTURE = [FUTEX, "std::future<int>::get () at /usr/include/c++/12/future:800"]
GUARD = [FUTEX, "__cxa_guard_acquire () from /lib/libstdc++.so.6"]
GIL = [TIMED, libpython("take_gil")]
EVALUATION = libpython("_PyEval_EvalFrameDefault")
MODULE = python("<module>")
BOOTSTRAP = standard("_bootstrap", "threading.py")


def verdict(text):
    """`likely lock-cycle 1 2`: each finding of the last dump, and its threads in order."""
    findings = report_of(text).incidents[-1].findings
    return "; ".join(
        " ".join([finding.confidence, finding.rule, *sorted(finding.threads)])
        for finding in findings
    )


def summary(text):
    return incident_of(text).findings[0].summary


def blamed(text):
    return culprit(incident_of(text)).name


def inner_incident(text):
    """With what only the text report shows."""
    result = pipeline.run([Log("dump", io.BytesIO(text.encode()))], pipeline.Settings())
    return result.failures[0].incident


def doing(text):
    """`sleeping in retry`, as a report says it of the first thread."""
    thread = inner_incident(text).reading.threads[0]
    return f"{thread.doing} in {thread.where}"


def cases(table):
    """Runs a test on each dump of a table, which has it and what is expected under its name."""
    return pytest.mark.parametrize(("text", "expected"), table.values(), ids=table.keys())
