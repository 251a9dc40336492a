"""Writes gdb's dumps of threads that wait."""


def dump(*threads):
    text = ""
    for number, frames in enumerate(threads, 1):
        text += f"\nThread {number} (Thread 0x7f00{number}000 (LWP {100 + number})):\n"
        text += "".join(f"#{at}  0x00007f01 in {it}\n" for at, it in enumerate(frames))
    return text


def locking(address, *callers, call="pthread_mutex_lock"):
    return [f"{call} (mutex={address:#x}) at ./nptl/lock.c:93", *callers]


def method(name, this):
    return f"{name} (this={this:#x}) at app.cc:{len(name)}"


def crossing(wanted, held, **options):
    callers = method("Cell::take", wanted), method("Cell::give", held), "work () at app.cc:90"
    return locking(wanted + 8, *callers, **options)
