"""Switches off each branch of the given source in turn, and lists those that no test misses.

    python tests/mutate.py tracetool/job tracetool/lines/repair/wraps.py [-- pytest's arguments]

A mutant is an `if` that is never taken, a comprehension's filter that lets everything pass, or an
operand of `and` or `or` that no longer counts.
Only the tests in which that makes a difference are run on it, each mutant in a fork of its own.
"""

import ast
import functools
import gc
import os
import pickle
import resource
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from importlib.machinery import SourceFileLoader
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

# A branch that most tests take is given this much of them.
SECONDS_PER_MUTANT = 6
HUNG_SECONDS, MAX_BYTES = 60, 3 * 2**30


class Branches(ast.NodeTransformer):
    """Puts a switch into each condition of a module."""

    def __init__(self):
        self.places, self.taken, self.off = [], set(), None

    def switch(self, number, value, mutated):
        if bool(value) != mutated:
            self.taken.add(number)
        return mutated if number == self.off else value

    def switched(self, test, mutated):
        self.places.append(f"{self.path}:{test.lineno}: {ast.get_source_segment(self.text, test)}")
        arguments = [ast.Constant(len(self.places) - 1), test, ast.Constant(mutated)]
        return ast.Call(ast.Name("_switch", ast.Load()), arguments, [])

    def visit_If(self, node):
        if ast.unparse(node.test) != "TYPE_CHECKING":
            node.test = self.switched(node.test, False)
        return self.generic_visit(node)

    visit_IfExp = visit_If

    def visit_BoolOp(self, node):
        self.generic_visit(node)
        node.values = [self.switched(value, isinstance(node.op, ast.And)) for value in node.values]
        return node

    def visit_comprehension(self, node):
        node.ifs = [self.switched(test, True) for test in node.ifs]
        return self.generic_visit(node)

    def install(self, paths):
        compiled = {}
        for self.path in paths:
            self.text = self.path.read_text()
            tree = ast.fix_missing_locations(self.visit(ast.parse(self.text)))
            compiled[str(self.path.resolve())] = compile(tree, self.path, "exec")
        plain = SourceFileLoader.get_code
        SourceFileLoader.get_code = lambda loader, name: (
            compiled.get(loader.path) or plain(loader, name)
        )
        sys.modules["builtins"]._switch = self.switch


def forked(work):
    """Whether the work came to its end, in a process that leaves this one's caches empty."""
    if not (pid := os.fork()):
        try:
            os._exit(0 if work() else 1)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def results(tests):
    for test, following in zip(tests, [*tests[1:], None], strict=True):
        yield not any(
            report.failed for report in runtestprotocol(test, log=False, nextitem=following)
        )


def caches_of_answers():
    """A remembered answer would hide the branches behind it from every later test."""
    from tracetool.diagnose.frames.roles import built_in_roles

    built_in_roles()  # It makes caches of its own.
    caches = (
        object for object in gc.get_objects() if isinstance(object, functools._lru_cache_wrapper)
    )
    return [cache for cache in caches if cache.__module__.startswith("tracetool.")]


class Mutation:
    def __init__(self, branches):
        self.branches = branches

    def record(self, tests, file):
        """For each branch: the passing tests that take it, with their times."""
        takers, caches, start = defaultdict(list), caches_of_answers(), time.process_time()
        for position, passed in enumerate(results(tests)):
            for number in self.branches.taken if passed else ():
                takers[number].append((time.process_time() - start, position))
            self.branches.taken.clear()
            for cache in caches:
                if cache.cache_info().currsize > 1:
                    cache.cache_clear()
            start = time.process_time()
        pickle.dump(takers, file)
        file.flush()
        return True

    def survives(self, number, tests):
        self.branches.off = number
        signal.alarm(HUNG_SECONDS)
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
        return all(passed for passed in results(tests))

    def pytest_runtestloop(self, session):
        tests, at_import = session.items, set(self.branches.taken)
        self.branches.taken.clear()
        gc.freeze()
        with tempfile.TemporaryFile() as file:
            forked(lambda: gc.unfreeze() or self.record(tests, file))
            file.seek(0)
            takers = pickle.load(file)
        self.counts = Counter()
        for number, place in enumerate(self.branches.places):
            chosen = varied(takers[number], tests)
            if not chosen:
                verdict = "taken on import" if number in at_import else "never taken"
            else:
                survives = forked(functools.partial(self.survives, number, chosen))
                verdict = "survived" if survives else "caught"
            self.counts[verdict] += 1
            if verdict in ("survived", "never taken"):
                print(f"{verdict} ({len(chosen)} of {len(takers[number])}) {place}", flush=True)
        print(dict(self.counts))
        return True


def varied(takers, tests):
    """As many as the time allows: the quickest case of each test function, then the next."""
    turns, ordered = Counter(), []
    for seconds, position in sorted(takers):
        turns[tests[position].originalname] += 1
        ordered.append((turns[tests[position].originalname] * seconds, seconds, position))
    chosen, total = [], 0
    for _, seconds, position in sorted(ordered):
        if total < SECONDS_PER_MUTANT:
            chosen.append(tests[position])
            total += seconds
    return chosen


def main(*arguments):
    split = arguments.index("--") if "--" in arguments else len(arguments)
    sources = map(Path, arguments[:split])
    branches = Branches()
    branches.install(sorted(file for path in sources for file in [*path.rglob("*.py")] or [path]))
    options = ["-qq", "--capture=sys", "--tb=no", "--assert=plain", "-p", "no:cacheprovider"]
    pytest.main([*options, *arguments[split + 1 :]], plugins=[Mutation(branches)])


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parent.parent))
    main(*sys.argv[1:])
