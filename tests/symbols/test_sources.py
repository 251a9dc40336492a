import os

import pytest

from tracetool.symbols.source import MAX_BYTES, MAX_COLUMNS, Sources


def write(path, text="one\ntwo\nthree\nfour\nfive\nsix\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "repo").mkdir()
    return tmp_path / "repo"


@pytest.mark.parametrize(
    ("printed", "local"),
    [
        ("/build/proj/src/table.cc", "src/table.cc"),
        ("../../src/table.cc", "src/table.cc"),
        ("/build/out/../src/./table.cc", "src/table.cc"),
        ("C:\\ci\\proj\\src\\table.cc", "src/table.cc"),
        ("table.cc", "table.cc"),
        ("/opt/app/train.py", "train.py"),
        ("/opt/app/store/__init__.py", "store/__init__.py"),
        ("/venv/lib/python3.11/site-packages/store/table.py", "store/table.py"),
        ("/__w/pytorch/pytorch/aten/src/ATen/native/Pool.cpp", "aten/src/ATen/native/Pool.cpp"),
    ],
)
def test_finds_a_build_path_by_its_end(repo, printed, local):
    path = write(repo / local)
    assert Sources([repo]).find(printed) == path


@pytest.mark.parametrize(
    ("printed", "local"),
    [
        ("/venv/lib/python3.11/site-packages/torch/nn/functional.py", "functional.py"),
        ("/venv/lib/python3.11/site-packages/torch/nn/functional.py", "nn/functional.py"),
        ("C:\\venv\\Lib\\site-packages\\six.py", "six.py"),
        ("/usr/lib/python3.11/json/decoder.py", "json/decoder.py"),
        ("/usr/include/c++/12/bits/invoke.h", "bits/invoke.h"),
        ("/__w/pytorch/pytorch/aten/src/ATen/native/Pool.cpp", "Pool.cpp"),
        ("../sysdeps/posix/raise.c", "raise.c"),
        ("/opt/app/store/__init__.py", "__init__.py"),
    ],
)
def test_takes_no_namesake_for_a_library_file(repo, printed, local):
    write(repo / local)
    assert Sources([repo]).find(printed) is None


def test_takes_no_namesake_from_the_folder_above(repo):
    write(repo / "util.py")
    (repo / "tests").mkdir()
    assert Sources([repo]).find("/ci/proj/tests/util.py") is None


def test_takes_no_namesake_of_a_file_that_is_elsewhere_on_this_machine(repo):
    write(repo / "train.py")
    other = write(repo.parent / "other" / "train.py", "pass\n")
    assert Sources([repo]).find(str(other)) is None


def test_the_longest_match_wins_and_a_tie_is_no_match(tmp_path):
    write(tmp_path / "a" / "table.cc")
    write(tmp_path / "b" / "table.cc")
    deeper = write(tmp_path / "b" / "src" / "table.cc")
    sources = Sources([tmp_path / "a", tmp_path / "b", tmp_path / "b" / "src"])
    assert sources.find("/build/src/table.cc") == deeper
    assert sources.find("/build/table.cc") is None


def test_the_folder_may_be_the_package_itself(tmp_path):
    path = write(tmp_path / "torch" / "nn" / "functional.py")
    assert Sources([tmp_path / "torch"]).find("/x/site-packages/torch/nn/functional.py") == path


def test_finds_a_library_that_is_installed_inside_the_folder(repo):
    path = write(repo / ".venv/lib/python3.11/site-packages/torch/nn/functional.py")
    assert Sources([repo]).find(str(path)) == path


def test_never_leaves_the_folders(repo):
    secret = write(repo.parent / "private" / "keys.py")
    (repo / "link.py").symlink_to(secret)
    (repo / "linked").symlink_to(secret.parent)
    sources = Sources([repo])
    for file in (secret, "../private/keys.py", f"{repo}/../private/keys.py", "link.py"):
        assert sources.excerpt(str(file), 1) == []
    assert sources.find("linked/keys.py") is None


def test_shows_only_regular_source_files(repo):
    names = [".env", ".git/config", ".git/hooks/push.py", "id_rsa", "secrets.yaml", ".keys.py"]
    for name in names:
        write(repo / name)
    (repo / "env.py").symlink_to(repo / ".env")
    (repo / "folder.py").mkdir()
    os.mkfifo(repo / "pipe.py")
    odd = ["env.py", "folder.py", "pipe.py", "", "/", "a\0.py", "x" * 5000 + ".py", "\udcff.py"]
    assert [name for name in names + odd if Sources([repo]).find(name)] == []


def test_quotes_nothing_under_a_hidden_folder_unless_that_was_given(repo):
    write(repo / ".private/deep/keys.py")
    (repo / "link.py").symlink_to(repo / ".private/deep/keys.py")
    for file in ".private/deep/keys.py", "link.py":
        assert Sources([repo]).excerpt(file, 1) == []
    given = Sources([repo, repo / ".private"])
    assert given.excerpt(".private/deep/keys.py", 1, context=0) == [(1, "one")]


def test_excerpt_stops_at_both_ends_of_the_file(repo):
    write(repo / "a.cc")
    sources = Sources([repo])
    assert sources.excerpt("a.cc", 3, context=1) == [(2, "two"), (3, "three"), (4, "four")]
    assert sources.excerpt("a.cc", 1) == [(1, "one"), (2, "two"), (3, "three")]
    assert sources.excerpt("a.cc", 6) == [(4, "four"), (5, "five"), (6, "six")]
    assert sources.excerpt("a.cc", 7) == sources.excerpt("a.cc", 0) == []


def test_excerpt_counts_lines_as_a_compiler_does(repo):
    (repo / "a.cc").write_bytes(b"\xef\xbb\xbfone\r\nt\x0cwo\r\nthr\xffee")
    assert Sources([repo]).excerpt("a.cc", 2) == [(1, "one"), (2, "t\fwo"), (3, "thr\ufffdee")]


def test_excerpt_is_bounded(repo):
    write(repo / "big.cc", "x" * 9000 + "\n" + "y" * MAX_BYTES + "\nlast\n")
    write(repo / "binary.cc", "a\0b\n")
    sources = Sources([repo])
    assert sources.excerpt("big.cc", 1) == [(1, "x" * MAX_COLUMNS)]
    assert sources.excerpt("big.cc", 3) == sources.excerpt("binary.cc", 1) == []
