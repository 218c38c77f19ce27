"""Runs tests to their first failure, by pytest where there is one and by unittest otherwise.

Usage: haltpoint_tests.py NAMES_FILE PATH NAME [ARG...]

An empty NAME means all. When NAME fits no test, every test's name goes to NAMES_FILE. Under pydevd a failure stops
the program in the frame that failed.
"""

from __future__ import annotations

import importlib.util
import os
import sys
import threading
import unittest
from collections.abc import Iterator
from typing import Any

names_file, path, wanted, *extra = sys.argv[1:]


def stop_at(error: Any) -> None:
    pydevd: Any = sys.modules.get("pydevd")
    debugger = pydevd.get_global_debugger() if pydevd else None
    if hasattr(debugger, "trigger_exception_handler"):
        debugger.trigger_exception_handler(error)  # type: ignore[union-attr]
    elif debugger:
        thread = threading.current_thread()
        debugger.stop_on_unhandled_exception(debugger, thread, debugger.set_additional_thread_info(thread), error)


def choose(tests: list[tuple[str, Any]]) -> list[Any]:
    """A name may be a test, with or without its parameters, or its class, with as much before it as one likes."""

    def dotted(name: str) -> str:
        head, bracket, parameters = name.partition("[")
        return "." + head.replace(".py::", ".").replace("::", ".").replace("/", ".") + bracket + parameters

    def fits(name: str) -> bool:
        bare = dotted(name).partition("[")[0]
        return not wanted or any(own.endswith(dotted(wanted)) for own in (dotted(name), bare, bare.rpartition(".")[0]))

    chosen = [test for name, test in tests if fits(name)]
    if tests and not chosen:
        with open(names_file, "w", encoding="utf-8") as file:
            file.writelines(name.rpartition(".py::")[2] + "\n" for name, _ in tests)
    return chosen


class Plugin:
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = choose([(item.nodeid, item) for item in items])

    def pytest_exception_interact(self, call: Any) -> None:
        stop_at((call.excinfo.type, call.excinfo.value, call.excinfo.tb))


def run_pytest() -> int:
    import pytest

    options = ["-x", "-q", "-s", "--tb=line", "-rN", "-p", "no:cacheprovider"]
    # Coverage would take the trace function, and workers would run the tests out of our sight.
    options += [
        flag for module, flag in (("pytest_cov", "--no-cov"), ("xdist", "-n0")) if importlib.util.find_spec(module)
    ]
    return int(pytest.main([*options, *([path] if path else []), *extra], plugins=[Plugin()]))


class Result(unittest.TextTestResult):
    def addError(self, test: Any, err: Any) -> None:
        stop_at(err)
        super().addError(test, err)

    def addFailure(self, test: Any, err: Any) -> None:
        stop_at(err)
        super().addFailure(test, err)

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err:
            stop_at(err)
        super().addSubTest(test, subtest, err)


def flatten(suite: Any) -> Iterator[Any]:
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


def run_unittest() -> int:
    folder, pattern = os.path.split(path) if os.path.isfile(path) else (path or os.getcwd(), "test*.py")
    top = folder
    while os.path.exists(os.path.join(top, "__init__.py")):
        top = os.path.dirname(top)
    tests = [(test.id(), test) for test in flatten(unittest.defaultTestLoader.discover(folder, pattern, top))]
    if not tests:
        sys.exit(f"No unittest tests were found, and {sys.executable} has no pytest. Install pytest there.")
    # A file that cannot be imported shows as a failed test, whatever was asked for.
    broken = [test for name, test in tests if name.startswith("unittest.loader._FailedTest")]
    runner = unittest.TextTestRunner(failfast=True, verbosity=0, resultclass=Result)  # type: ignore[arg-type]
    return int(not runner.run(unittest.TestSuite(broken or choose(tests))).wasSuccessful())


sys.path[0] = os.getcwd()
sys.exit(run_pytest() if importlib.util.find_spec("pytest") else run_unittest())
