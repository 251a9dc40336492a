import os
import shutil
import subprocess
import sys

import pytest
from reading import invoke

from tracetool.symbols.demangle import demangle, demangle_type

COMMAND = [sys.executable, "-c", "from tracetool.cli.demangle import demangle; demangle()"]
PUSH_BACK = "_ZNSt6vectorIiSaIiEE9push_backERKi"


@pytest.mark.parametrize(
    ("symbol", "expected"),
    [
        ("_ZN2ns5parseEPKc", "ns::parse(char const*)"),
        ("__ZN2ns5parseEPKc", "ns::parse(char const*)"),
        ("_Z1fi.cold", "f(int) [clone .cold]"),
        ("_Z1fi@@GLIBCXX_3.4", "f(int)@@GLIBCXX_3.4"),
        ("_Z1fi@plt+0x12", "f(int)@plt+0x12"),
        ("_GLOBAL__I__Z1fv", "global constructors keyed to f()"),
        ("?f@@YAXH@Z", "void __cdecl f(int)"),
        ("??0Error@c10@@QEAA@XZ", "public: __cdecl c10::Error::Error(void)"),
        ("_RNvCs1234_5store4load", "store::load"),
        ("_ZN5store4load17h0123456789abcdefE", "store::load"),
        ("_ZN5store4load28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE.llvm.7",
         "store::load::{{closure}}"),
    ],
)  # fmt: skip
def test_reads_each_scheme(symbol, expected):
    assert demangle(symbol) == expected


@pytest.mark.parametrize(
    "name",
    ["", "main", "i", "??", "_Z", "_ZN3c10", "_Read", "_Z1fv\0x", "_Z1é", "_Z\udcff", "f(int)"],
)
def test_leaves_other_text_alone(name):
    assert demangle(name) == name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("N3c105ErrorE", "c10::Error"),
        ("St13runtime_error", "std::runtime_error"),
        ("*N12_GLOBAL__N_14OopsE", "(anonymous namespace)::Oops"),
        ("PKc", "char const*"),
        ("i", "int"),
        ("int", "int"),
        ("c10::Error", "c10::Error"),
        ("NotImplementedError", "NotImplementedError"),
        ("StopIteration", "StopIteration"),
        ("404", "404"),
    ],
)
def test_reads_types(name, expected):
    assert demangle_type(name) == expected


@pytest.mark.skipif(
    not all(map(shutil.which, ("g++", "nm", "c++filt"))), reason="needs g++ and binutils"
)
def test_agrees_with_cxxfilt_on_the_standard_library():
    library = subprocess.check_output(["g++", "-print-file-name=libstdc++.so"], text=True).strip()
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", library], text=True)
    expected = subprocess.check_output(["c++filt", "-i"], input=symbols, text=True).splitlines()
    assert len(expected) > 1000
    assert [demangle(symbol) for symbol in symbols.splitlines()] == expected


def doubling(levels):
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return "_Z1f1AIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits[:levels])


def test_refuses_a_name_that_doubles_with_each_reference():
    assert demangle(doubling(1)) == "f(A<int, int>, A<A<int, int>, A<int, int> >)"
    bomb = doubling(34)
    assert subprocess.check_output([*COMMAND, bomb], text=True, timeout=60) == bomb + "\n"


def test_works_where_no_cxx_library_is_found(tmp_path):
    program = (
        "import ctypes.util; ctypes.util.find_library = lambda name: None;"
        "from tracetool.symbols.demangle import *;"
        "print(demangle('_Z1fi'), demangle_type('N3c105ErrorE'))"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"f(int) c10::Error\n"


def test_a_plain_name_imports_no_demangler():
    program = (
        "import sys; from tracetool.symbols.demangle import *;"
        "demangle('main'); demangle('??'); demangle_type('c10::Error');"
        "print({'cxxfilt', 'demangle'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"set()\n"


def test_command_takes_arguments():
    result = invoke("demangle", "_Z1fi", "main", "?f@@YAXH@Z")
    assert result.output == "f(int)\nmain\nvoid __cdecl f(int)\n"


def test_short_drops_default_arguments_and_only_from_symbols():
    result = invoke("demangle", "--short", text=f"std::__cxx11::x {PUSH_BACK}\n")
    assert result.output == "std::__cxx11::x std::vector<int>::push_back(int const&)\n"


def test_filter_changes_nothing_but_symbols():
    text = b"\xff a.so(_Z1fi+0x18) x_Z1fi ?? why?\r\n<_Z1gv@plt> in _Z1fi.cold, at _Z1gv."
    expected = (
        b"\xff a.so(f(int)+0x18) x_Z1fi ?? why?\r\n<g()@plt> in f(int) [clone .cold], at g()."
    )
    assert invoke("demangle", text=text).stdout_bytes == expected


def test_filter_answers_each_line_while_the_pipe_is_open():
    environment = {**os.environ, "PYTHONUNBUFFERED": ""}
    pipe = subprocess.PIPE
    with subprocess.Popen(COMMAND, stdin=pipe, stdout=pipe, bufsize=0, env=environment) as process:
        for symbol, expected in ((b"_Z1fi\n", b"f(int)\n"), (b"_Z1gv\n", b"g()\n")):
            process.stdin.write(symbol)
            assert process.stdout.readline() == expected
