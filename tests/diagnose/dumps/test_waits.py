"""What a dump proves, what it only suggests, and who is merely a victim."""

from dumps import crossing, dump, locking, method
from reading import incident_of, rules

A, B = 0x55550000A000, 0x55550000B000
RUNNING = ["mix (n=4) at app.cc:70", method("Cell::give", A), "work () at app.cc:90"]


def test_addresses_alone_make_a_cycle_likely():
    incident = incident_of(dump(crossing(A, B), crossing(B, A)))
    assert (incident.kind, rules(incident)) == ("hang", [("lock-cycle", "likely")])


def test_printed_owners_make_it_certain():
    owners = "".join(
        f"(gdb) p *(pthread_mutex_t*){address + 8:#x}\n"
        f"$1 = {{__data = {{__lock = 2, __count = 0, __owner = {owner}, __nusers = 1}}}}\n"
        for address, owner in ((A, 102), (B, 101))
    )
    incident = incident_of(dump(crossing(A, B), crossing(B, A)) + owners)
    assert rules(incident) == [("lock-cycle", "certain")]


def test_a_thread_queued_behind_a_cycle_is_not_part_of_it():
    queued = locking(A + 8, method("Cell::take", A), "report () at app.cc:99")
    incident = incident_of(dump(queued, crossing(A, B), crossing(B, A)))
    assert sorted(incident.findings[0].threads) == ["2", "3"]
    assert incident.stacks[incident.culprit.stack].thread in ("2", "3")


def test_a_cycle_of_waits_that_time_out_is_no_hang():
    timed = {"call": "pthread_mutex_timedlock"}
    incident = incident_of(dump(crossing(A, B, **timed), crossing(B, A, **timed)))
    assert incident.kind == "snapshot"


def test_waiters_behind_a_holder_that_runs_are_healthy():
    incident = incident_of(dump(RUNNING, crossing(A, B), crossing(A, B + 0x1000)))
    assert (incident.kind, rules(incident)) == ("snapshot", [("blocked-holder", "possible")])
    assert incident.stacks[incident.culprit.stack].thread == "1"


def test_a_dump_that_cannot_decide_says_possible():
    def blocked(name):
        return ["pthread_mutex_lock () from /lib/libc.so.6", f"{name} ()", "start_thread ()"]

    reading = ["read () from /lib/libc.so.6", "serve ()", "start_thread ()"]
    incident = incident_of(dump(blocked("upload"), blocked("download"), reading))
    assert (incident.kind, rules(incident)) == ("snapshot", [("lock-cycle", "possible")])


def test_an_object_that_python_drops_at_exit_is_no_static():
    library = "() from /usr/lib/libpython3.so"
    exiting = ["pthread_join () from /lib/libc.so.6", "Feed::~Feed () at feed.cc:9"]
    exiting += [f"{name} {library}" for name in ("finalize_modules", "Py_FinalizeEx", "Py_RunMain")]
    calling = ["pthread_cond_timedwait () from /lib/libc.so.6", f"take_gil {library}"]
    calling += [f"PyGILState_Ensure {library}", "Feed::push () at feed.cc:20"]
    assert rules(incident_of(dump(exiting, calling))) == [("gil-deadlock", "likely")]
