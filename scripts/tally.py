"""Counts the test cases in Meson's log and prints `N passed, N failed, N skipped`.

Usage: tally.py TESTLOG_JSON [--require-gpu]
"""

import json
import sys
from pathlib import Path


def outcomes(name: str, result: str, tap: str) -> list[tuple[str, str]]:
    """Each case of one test program, with "passed", "failed" or "skipped"."""
    cases = []
    for line in tap.splitlines():
        if line.startswith("not ok "):
            cases.append((f"{name}: {line}", "failed"))
        elif line.startswith("ok "):
            cases.append((f"{name}: {line}", "skipped" if "# SKIP" in line else "passed"))
    # A crash, a timeout or a bad exit loses the lines that would have told.
    broke = result not in ("OK", "SKIP") or not cases
    if broke and all(outcome != "failed" for _, outcome in cases):
        cases.append((f"{name}: ended as {result} after {len(cases)} cases", "failed"))
    return cases


def main() -> int:
    log = Path(sys.argv[1])
    programs = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    cases = [case for p in programs for case in outcomes(p["name"], p["result"], p["stdout"])]
    if not cases:
        cases = [("no test ran", "failed")]
    if "--require-gpu" in sys.argv[2:]:
        cases = [(text, "failed" if outcome == "skipped" else outcome) for text, outcome in cases]

    for text, outcome in cases:
        if outcome == "failed":
            print(f"FAILED {text}")
    counts = {kind: sum(outcome == kind for _, outcome in cases) for kind in ("passed", "failed", "skipped")}
    print(", ".join(f"{count} {kind}" for kind, count in counts.items()))
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
