"""Checks that each misuse fails to compile with its own diagnostic, and that its twin compiles. Prints TAP.

Usage: check.py COMPILER [FLAG...]

Each .cpp file in this folder holds cases of this form:

    #ifdef MISUSE_SOME_NAME  // error: text that the first error line must contain
      the misuse
    #else
      its twin
    #endif
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CASE = re.compile(r"^#ifdef (MISUSE_\w+) +// error: (.+)$", re.MULTILINE)


def first_error(command: list[str]) -> str | None:
    result = subprocess.run(command, capture_output=True, text=True, check=False, env={**os.environ, "LC_ALL": "C"})
    if result.returncode == 0:
        return None
    return next((line for line in result.stderr.splitlines() if "error: " in line), result.stderr)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        compiler = [*sys.argv[1:], "-std=c++20"]
        header = Path(folder, "all.hpp")
        header.write_text("#include <cudnnxx/cudnnxx.hpp>\n")
        subprocess.run([*compiler, "-x", "c++-header", str(header), "-o", f"{header}.gch"], check=True)
        check = [*compiler, "-fsyntax-only", "-include", str(header)]

        runs = []
        for source in sorted(Path(__file__).parent.glob("*.cpp")):
            text = source.read_text()
            cases = CASE.findall(text)
            if len(cases) != text.count("#ifdef MISUSE_"):
                sys.exit(f"{source}: a case has no '// error:' comment on its line")
            twins = pool.submit(first_error, [*check, str(source)])
            for name, expected in cases:
                misuse = pool.submit(first_error, [*check, f"-D{name}", str(source)])
                runs.append((f"{source.stem}: {name}", expected, twins, misuse))

        print(f"1..{len(runs)}")
        for number, (name, expected, twins, misuse) in enumerate(runs, 1):
            ok = twins.result() is None and expected in (misuse.result() or "")
            print(f"{'ok' if ok else 'not ok'} {number} {name}")
            if not ok:
                print(f"# wanted: {expected}\n# misuse: {misuse.result()}\n# twins: {twins.result()}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
