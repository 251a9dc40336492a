"""The crash reports of Android, macOS and Windows' debuggers."""

import pytest
from layouts import TRACEBACK, frames_of, log_of, names_of
from reading import culprit, incident_of, report_of


def android(*names, step=1):
    return "".join(
        f"  #{at * step:02} pc 0000000000002a1{at}  /data/app/lib/liblens.so ({name}+48)\n"
        for at, name in enumerate(names)
    )


def android_thread(id):
    return f"pid: {id and 70}, tid: {id} >>> org.lens <<<\n"


@pytest.mark.parametrize(("id", "kind"), [(71, "snapshot"), (0, "signal")], ids=["dump", "Play"])
def test_a_thread_with_no_signal_has_crashed_only_in_the_play_console(id, kind):
    assert incident_of(android_thread(id) + android("focus", "run")).kind == kind


def test_androids_next_stack_begins_where_the_numbers_do():
    found = names_of("backtrace:\n" + android("focus", "run") + android("zoom", "main"))
    assert sum(found, []) == [["focus", "run"], ["zoom", "main"]]


def test_the_play_console_numbers_every_frame_0():
    crashes = [android("focus", "run", step=0), android("zoom", "main", step=0)]
    log = "".join(android_thread(0) + crash for crash in crashes)
    assert sum(names_of(log), []) == [["focus", "run"], ["zoom", "main"]]


MACOS_TYPE = "Exception Type:  EXC_BAD_ACCESS (SIGSEGV)\n"


def macos_thread(heading, *names):
    frames = (
        f"{at}   Viewer   0x00000001000a3f6{at} {name} + 20\n" for at, name in enumerate(names)
    )
    return f"{heading}\n{''.join(frames)}\n"


def test_a_crashed_thread_is_a_crash_without_the_reports_head():
    incident = incident_of(macos_thread("Thread 2 Crashed:", "turn_page", "main"))
    assert (incident.kind, culprit(incident).name) == ("signal", "turn_page")


def test_two_reports_of_macos_are_two_crashes():
    log = "".join(
        MACOS_TYPE + macos_thread("Thread 0 Crashed:", name, "main") for name in ("open", "shut")
    )
    assert names_of(log) == [[["open", "main"]], [["shut", "main"]]]


def test_a_report_of_macos_ends_at_another_trace():
    first = MACOS_TYPE + macos_thread("Thread 0 Crashed:", "open", "main")
    found = names_of(first + TRACEBACK + macos_thread("Thread 0 Crashed:", "shut", "main"))
    assert found == [[["open", "main"]], [["main"]], [["shut", "main"]]]


def test_a_debuggers_stack_below_the_head_of_a_report_is_read():
    frames = "#0  shut () at a.c:3\n#1  0x0000000100003f98 in main () at a.c:9\n"
    assert sum(names_of(MACOS_TYPE + frames), []) == [["shut", "main"]]


def test_a_load_address_or_question_marks_are_no_names():
    log = """
        Thread 0 Crashed:
        0   ???      000000000000000000 0 + 0
        1   Viewer   0x00000001000a3f64 0x1000a0000 + 16228
        2   dyld     0x000000018c1d60e0 start + 2360
    """
    assert frames_of(log, "function", "module") == [
        (None, None),
        (None, "Viewer"),
        ("start", "dyld"),
    ]


def test_a_programs_own_trace_on_macos():
    log = """
        0   viewer             0x000000010f110bb1 _ZN4page4turnEv + 49
        1   ???                0x0000000000000000 0x0 + 0
        2   viewer             0x000000010f110c02 main + 18
    """
    assert frames_of(log, "name", "module") == [
        ("page::turn", "viewer"),
        (None, None),
        ("main", "viewer"),
    ]


def test_windbg_numbers_its_frames_in_hex():
    log = """
        09 0000009f`7effe9d0 00007ffb`1efd2f3f     viewer!page::turn+0x8e
        0a 0000009f`7effea70 00007ffb`1efd69b3     viewer!main+0x21
    """
    assert frames_of(log, "index", "name") == [(9, "page::turn"), (10, "main")]


def test_a_name_from_mingw_is_demangled_without_its_underscore():
    log = """
        00 0000009f`7effe9d0 00007ffb`1efd2f3f     libpage!ZN4page4turnEv+0x8e
        01 0000009f`7effea70 00007ffb`1efd69b3     viewer!main+0x21
    """
    assert frames_of(log, "name") == ["page::turn", "main"]


def test_visual_studio_gives_the_source_below_a_frame():
    log = log_of("""
        viewer.exe!page::turn() Line 12
        \tat C:\\src\\page.cpp(12)
        viewer.exe!main() Line 40
        \tat C:\\src\\main.cpp(40)
    """)
    assert frames_of(log, "file", "line") == [("C:\\src\\page.cpp", 12), ("C:\\src\\main.cpp", 40)]
    assert len(report_of(log).incidents) == 1
