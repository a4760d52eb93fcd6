"""A plugin of pytest that runs each test in an empty folder, and reports it to Meson. `pytest` beside it loads it."""

import itertools
import os

import pytest

ARGUMENTS = os.environ["TEST_ARGUMENTS"].splitlines()
NUMBERS = itertools.count(1)


def takes_long():
    """Skips a test that only repeats for longer what others do, where everything is slow, as under a sanitizer."""
    if os.environ.get("CUDNNXX_TEST_BRIEF"):
        pytest.skip("it takes long")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tap(line):
    os.write(3, f"{line}\n".encode())


def pytest_collection_finish(session):
    tap(f"1..{len(session.items)}")


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        name = report.head_line.removeprefix("test_").replace("_", " ")
        reason = f" # SKIP {report.longrepr[2].removeprefix('Skipped: ')}" if report.skipped else ""
        tap(f"{'not ok' if report.failed else 'ok'} {next(NUMBERS)} {name}{reason}")
