"""Native crashes as people paste them: cut, without their banner, or by a program's own means."""

import pytest
from reading import culprit, incident_of, report_of, rules

CALLERS = """\
#8  0x0000555555555208 in load (path=0x0) at shop.cc:8
#9  0x0000555555555309 in main () at shop.cc:20
"""
# The program has started gdb on itself, and waits for it.
SELF_ATTACHED = """\
[Thread debugging using libthread_db enabled]
0x00007f0000000100 in wait4 () from /lib/libc.so.6
#0  0x00007f0000000100 in wait4 () from /lib/libc.so.6
#1  0x00007f0000100200 in ggml_print_backtrace () from /opt/libggml-base.so
"""
ABORTING = "#0  0x00007f0000000100 in abort () from /lib/libc.so.6\n"


def names(incident):
    return [[frame.name for frame in stack.frames] for stack in incident.stacks]


@pytest.mark.parametrize("threads", [1, 150])
@pytest.mark.parametrize(
    "line", ["/src/shop.cc:8: GGML_ASSERT(n > 0) failed", "GGML_ASSERT: /src/shop.cc:8: n > 0"]
)
def test_ggmls_assertion_and_the_stack_of_its_own_debugger_are_one_failure(line, threads):
    events = "".join(f"[New LWP {lwp}]\n" for lwp in range(100, 100 + threads))
    (incident,) = report_of(f"{line}\n{events}{SELF_ATTACHED}{CALLERS}").incidents
    assert "n > 0" in incident.error.message
    assert (incident.error.file, incident.error.line) == ("/src/shop.cc", 8)
    assert (incident.kind, culprit(incident).name) == ("exception", "load")


def test_ggmls_abort_is_read_but_not_a_compilers_fatal_error():
    incident = incident_of(f"/src/shop.cc:8: fatal error\n{SELF_ATTACHED}{CALLERS}")
    assert (incident.error.message, incident.error.line) == ("fatal error", 8)
    assert culprit(incident).name == "load"
    assert report_of("shop.cc:8: fatal error: shop.h: No such file\nstep 2\n").incidents == []


@pytest.mark.parametrize(
    "abort", ["gpu.cu:75: CUDA error", 'GGML_ASSERT: gpu.cu:60: !"CUDA error"']
)
def test_ggmls_failed_call_gives_the_devices_error_and_the_calls_site(abort):
    log = (
        "CUDA error: out of memory\n  current device: 0, in function load at /src/shop.cc:8\n"
        f"  cudaMalloc(&shelf, size)\n{abort}\n[New LWP 100]\n{SELF_ATTACHED}{CALLERS}"
    )
    (incident,) = report_of(log).incidents
    assert (incident.error.message, incident.error.line) == ("CUDA error: out of memory", 8)
    assert (culprit(incident).name, rules(incident)) == ("load", [("out-of-memory", "certain")])


def test_a_line_on_the_current_device_is_no_failure_without_an_error_above():
    log = "loaded\n  current device: 0, in function load at /src/shop.cc:8\n"
    assert report_of(log).incidents == []


def test_a_terminate_handlers_stack_belongs_to_the_message_below_it():
    terminating = "#2  0x00007f0000200300 in std::terminate() () from /lib/libstdc++.so.6\n"
    message = "terminate called after throwing an instance of 'std::range_error'\n  what():  far\n"
    (incident,) = report_of(SELF_ATTACHED + terminating + CALLERS + message).incidents
    assert (incident.error.message, culprit(incident).name) == ("far", "load")
    assert len(report_of(SELF_ATTACHED + CALLERS + message).incidents) == 2


@pytest.mark.parametrize("printer", ["# 0  base::StackTrace::StackTrace(int)", "#0 backtrace()"])
def test_a_frame_that_reads_like_a_heading_is_a_frame(printer):
    report = report_of(f"Stack trace:\n{printer}\n#1 shop::load(int)\n#2 main\n")
    (incident,) = report.incidents
    assert (len(incident.stacks[0].frames), report.notes) == (3, [])
    assert culprit(incident).name == "shop::load"


def test_googletest_quotes_an_exception_of_several_lines():
    quote = 'C++ exception with description "no shelf\nReason: sold" thrown in the test body.'
    error = incident_of(f"unknown file: Failure\n{quote}\n").error
    assert (error.type, error.message) == ("C++ exception", "no shelf\nReason: sold")


def test_a_terminate_handler_that_waits_for_its_debugger_is_no_hang():
    thrown = "#2  0x00007f0000200300 in __cxa_throw () from /lib/libstdc++.so.6\n"
    incident = incident_of(SELF_ATTACHED + thrown + CALLERS)
    assert (incident.kind, culprit(incident).name, rules(incident)) == ("exception", "load", [])


def test_a_backtrace_with_source_lines_keeps_its_first_frame():
    log = """
        Program received signal SIGSEGV, Segmentation fault.
        #0  price (n=1) at shop.cc:3
        3\t  return *p;
        #1  0x0000555555555309 in total () at shop.cc:9
        9\t  return price(1);
        #2  0x0000555555555409 in main () at shop.cc:20
        20\t  total();
    """
    assert names(incident_of(log)) == [["price", "total", "main"]]


def test_arguments_that_are_wrapped_with_tabs_show_no_fixed_column():
    log = (
        "Program terminated with signal 11, Segmentation fault.\n"
        "0  price (item=0x10, count=2, rebate=0) at shop/prices/table.c:30\n"
        "1  0x0000000000401100 in total (cart=0x20) at shop/cart.c:9\n"
        "2  0x0000000000401200 in serve (first=0x30, second=0x40, n=10000,\n"
        "\t\tlast=0x50) at shop.c:12\n"
        "3  0x0000000000401300 in main () at shop.c:20\n"
    )
    assert [frame.line for frame in incident_of(log).stacks[0].frames] == [30, 9, 12, 20]


@pytest.mark.parametrize(("index", "kind"), [(7, "signal"), (0, "snapshot")])
def test_a_paste_that_begins_below_abort_is_a_crash(index, kind):
    helper = f"#{index}  0x0000555555555107 in shop_assert_failure () at util.c:4\n"
    incident = incident_of(helper + CALLERS)
    assert incident.kind == kind
    assert kind == "snapshot" or culprit(incident).name == "load"


@pytest.mark.parametrize(
    "banner", ["", "Program terminated with signal SIGABRT, Aborted.\n"], ids=["bare", "core"]
)
def test_the_thrown_type_is_read_from_the_arguments(banner):
    def thrown(symbol):
        frame = f"#1  0x00007f0000200300 in __cxa_throw (obj=0x10, tinfo=0x20{symbol}, dest=0x0)\n"
        return incident_of(banner + ABORTING + frame + CALLERS)

    incident = thrown(" <typeinfo for shop::Empty<int>>")
    assert (incident.kind, incident.error.type) == ("exception", "shop::Empty<int>")
    assert incident.fingerprint == thrown("").fingerprint


def test_an_assertion_is_read_from_the_arguments_without_a_banner():
    frame = '#1  0x00007f0000000200 in __assert_fail (assertion=0x10 "n > 0") at assert.c:101\n'
    assert incident_of(ABORTING + frame + CALLERS).error.message == "Assertion `n > 0' failed."


def test_lldb_names_the_signal_of_a_core_without_the_word():
    incident = incident_of("""
        * thread #1, name = 'shop', stop reason = SIGSEGV: address not mapped (fault address=0x18)
          * frame #0: 0x0000555555555107 shop`price at shop.cc:3
            frame #1: 0x0000555555555208 shop`main at shop.cc:20
    """)
    assert (incident.error.signal, rules(incident)) == (
        "SIGSEGV",
        [("null-dereference", "certain")],
    )


def test_the_report_of_macos_allocator_is_a_misuse_of_the_heap():
    incident = incident_of("""
        * thread #1, stop reason = signal SIGABRT
          * frame #0: 0x0000000190000100 libsystem_c.dylib`abort + 124
            frame #1: 0x0000000190100200 libsystem_malloc.dylib`malloc_vreport + 892
            frame #2: 0x0000000190100300 libsystem_malloc.dylib`malloc_report + 64
            frame #3: 0x0000000100000400 shop`drop + 20
    """)
    assert (culprit(incident).name, rules(incident)) == ("drop", [("heap-corruption", "likely")])


def test_a_frame_without_a_symbol_does_not_split_a_renamed_servers_stack():
    incident = incident_of("""
        Backtrace:
        bin/shop *:8080(price+0x45)[0x401035]
        bin/shop *:8080(total+0x15)[0x401135]
        bin/shop *:8080[0x4012d4]
        bin/shop *:8080(serve+0x1d)[0x40130d]
        bin/shop *:8080(main+0x4c)[0x401445]
    """)
    assert names(incident) == [["price", "total", None, "serve", "main"]]


def test_a_checks_helper_is_not_blamed_and_a_bare_name_is_a_frame():
    incident = incident_of("""
        terminate called after throwing an instance of 'shop::Error'
          what():  the cart is empty
        Stack trace:
        # 0  shop::ShopException::ShopException(char const*)
        # 1  void shop::detail::shopCheckFail<shop::Error>(char const*)
        # 2  shop::Cart::total(int)
        # 3  main
    """)
    assert (culprit(incident).name, names(incident)[0][-1]) == ("shop::Cart::total", "main")


def test_a_fatal_message_of_dmlc_is_an_exception():
    incident = incident_of("""
        Stack trace:
          [bt] (0) /opt/libshop.so(dmlc::LogMessageFatal::~LogMessageFatal()+0x57) [0x7f0000001037]
          [bt] (1) /opt/libshop.so(shop::load()+0x19) [0x7f000000922f]
    """)
    assert (incident.kind, culprit(incident).name) == ("exception", "shop::load")


def test_generated_sources_and_glibcs_start_are_told_apart_from_names():
    incident = incident_of("""
        Stack dump:
        #0 0x00007f0000001037 shop::Op::build(int) gen/Ops.cpp.inc:43:1
        #1 0x00007f0000101137 call_init ./csu/../csu/libc-start.c:128:20
    """)
    frame = culprit(incident)
    assert (frame.name, frame.file, frame.line) == ("shop::Op::build", "gen/Ops.cpp.inc", 43)
    assert incident.caller is None


@pytest.mark.parametrize(
    ("what", "words"), [("stack smashing", "overwritten"), ("buffer overflow", "past the end")]
)
def test_a_compilers_check_finds_a_buffer_overflow(what, words):
    incident = incident_of(f"*** {what} detected ***: terminated\n{ABORTING}{CALLERS}")
    assert rules(incident) == [("buffer-overflow", "certain")]
    assert words in incident.findings[0].summary and "in load" in incident.findings[0].summary


PRECONDITION = "load: assertion 'path != NULL' failed"
CRITICAL = f"(shop:71): Shop-CRITICAL **: 10:30:16.238: {PRECONDITION}\n"
LOGGING = """\
#0  0x00007f0000000100 in g_logv () from /lib/libglib-2.0.so.0
#1  0x00007f0000000200 in g_log () from /lib/libglib-2.0.so.0
"""
WRAPPER = "#2  0x0000555555555100 in shop_return_if_fail_warning (line=8) at checks.h:3\n"
TRAP = "Program received signal SIGTRAP, Trace/breakpoint trap.\n"


@pytest.mark.parametrize(
    "top",
    [
        LOGGING,
        TRAP + LOGGING,
        TRAP + LOGGING + WRAPPER,
        ABORTING + "#1  0x00007f0000000200 in g_assertion_message () from /lib/libglib-2.0.so.0\n",
        "",
    ],
    ids=["no banner", "a trap", "a wrapper", "an abort", "cut off"],
)
def test_an_assertion_above_a_stack_that_reports_one_is_its_error(top):
    incident = incident_of(f"{CRITICAL}\nHere is the backtrace\n{top}{CALLERS}")
    assert (incident.kind, incident.error.message) == ("exception", PRECONDITION)
    assert culprit(incident).name == "load"


@pytest.mark.parametrize(
    "top",
    [
        "Program received signal SIGSEGV, Segmentation fault.\n",
        ABORTING,
        "#0  0x00007f0000000100 in poll () from /lib/libc.so.6\n",
        "#7  0x0000555555555100 in parse () at shop.cc:3\n",
    ],
    ids=["a fault", "a plain abort", "a wait", "another function"],
)
def test_an_assertion_that_only_warned_is_not_the_error_of_a_later_stack(top):
    error = incident_of(CRITICAL + top + CALLERS).error
    assert not error or "assertion" not in error.message


def test_glibs_assertion_is_read_where_its_two_lines_were_joined():
    incident = incident_of("** Shop:ERROR:shop.c:8:load: assertion failed: (path)\n")
    assert (incident.error.message, incident.error.line) == ("assertion failed: (path)", 8)


def test_frames_that_a_filter_indents_below_their_caller_are_of_one_stack():
    log = """\
#0  0x0000555555555208 in on_click () at shop.cc:8
#3  0x00007f0000000300 in <emit signal clicked on instance 0x5555> (id=1) at gsignal.c:30
    #1  0x00007f0000000100 in g_closure_invoke () at gclosure.c:10
    #2  0x00007f0000000200 in g_signal_emit_valist () at gsignal.c:20
#4  0x0000555555555309 in main () at shop.cc:20
"""
    assert [[frame.index for frame in stack.frames] for stack in incident_of(log).stacks] == [
        [0, 1, 2, 3, 4]
    ]


def test_a_frame_of_valgrind_that_is_wrapped_and_indented_does_not_end_its_stack():
    log = """\
Invalid read of size 1
   at 0x4C2E0E2: strlen (in /usr/libexec/valgrind/
      vgpreload_memcheck-amd64-linux.so)
   by 0x10A925: load (shop.c:8)
"""
    assert names(incident_of(log)) == [["strlen", "load"]]


@pytest.mark.parametrize("name", ["__sprintf_chk", "vasprintf", "StrstrInterceptorCommon"])
def test_a_checked_variant_of_a_libc_function_is_not_the_culprit(name):
    log = f"{TRAP.replace('SIGTRAP', 'SIGSEGV')}#0  0x00007f0000000100 in {name} ()\n{CALLERS}"
    assert culprit(incident_of(log)).name == "load"


def test_the_abort_that_ends_a_handler_does_not_name_the_fault():
    error = incident_of(f"shop: caught signal 11\n{CALLERS}Aborted (core dumped)\n").error
    assert (error.signal, error.message) == ("SIGSEGV", None)


def test_an_uncaught_exceptions_message_goes_on_to_the_heading_of_its_trace():
    fields = "Code: 7\nReason: the cart is empty\nRetry: no"
    log = (
        "terminate called after throwing an instance of 'shop::Error'\n"
        f"  what():  Checkout failed\n{fields}\nStack trace:\n# 0  shop::pay()\n# 1  shop::run()\n"
    )
    assert incident_of(log).error.message == f"Checkout failed\n{fields}"
