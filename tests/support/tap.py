"""Runs a script's test functions, each in an empty folder, and reports them in TAP.

With CASES set, it runs only those whose names hold that text.
"""

import contextlib
import os
import tempfile
import traceback


class Skip(Exception):
    """Ends a test that cannot run here, with the reason."""


class NoGpu(Exception):
    """Ends a test that needs a GPU, which then counts as skipped."""


def takes_long() -> None:
    """Skips a test that only repeats for longer what others do, where everything is slow, as under a sanitizer."""
    if os.environ.get("CUDNNXX_TEST_BRIEF"):
        raise Skip("it takes long")


def run(namespace) -> int:
    wanted = os.environ.get("CASES", "")
    tests = {name: test for name, test in namespace.items() if name.startswith("test_") and wanted in name}
    failed = False
    print(f"1..{len(tests)}")
    for number, (name, test) in enumerate(tests.items(), 1):
        line = f"ok {number} {name.removeprefix('test_').replace('_', ' ')}"
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            try:
                test()
            except NoGpu:
                line += " # SKIP no GPU"
            except Skip as reason:
                line += f" # SKIP {reason}"
            except Exception:
                traceback.print_exc()
                line, failed = f"not {line}", True
        print(line, flush=True)
    return int(failed)
