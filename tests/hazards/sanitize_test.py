"""Tests scripts/sanitize-gpu, with stand-ins for compute-sanitizer and for a test program."""

import json
import re
import runpy
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KERNEL_FOLDERS = [ROOT / "kernels/src", ROOT / "kernels/include"]
PROGRAM = r"""
case "$*" in
  *'[#none]'*) ;;
  *--list-test-names-only*) printf 'one, of two\ntwo\n'; exit 2 ;;
  *'[leaks]') printf "$LEAKS"; exit 99 ;;
  *'[races]') printf "$RACES"; exit 99 ;;
  *'[gpu]~[.]~[huge]~[api_errors]') printf "$TAP" ;;
  *) echo 'ok 1 alone' ;;
esac"""
SANITIZER = r"""
[ "$LD_LIBRARY_PATH" != mesons-own ] || exit 3
echo "$* caching=$AUTOGRAD_NO_MEMORY_CACHING leaks=$CUDNNXX_LEAK_CHECK" >> calls
tool=$2
case "$*" in *--kernel-name*) printf "$FILTERED" ;; esac
while [ "$1" != ./program ]; do shift; done
printf 'start %s\n' "$tool $*" >> order
"$@" || exit
sleep "$SLEEP"
printf 'end %s\n' "$tool $*" >> order
if [ "$tool" = memcheck ]; then printf "$MEMCHECK"; else printf "$RACECHECK"; fi
exit "$STATUS"
"""
CLEAN = {
    "TAP": "ok 1 one\nok 2 two\n1..2\n",
    "LEAKS": "========= Leaked 12,345 bytes at 0x7f\n",
    "RACES": "========= Error: Race reported between Write access at kernels::reverse_without_a_barrier(int *)+0xa0\n",
    "MEMCHECK": "========= LEAK SUMMARY: 0 bytes leaked in 0 allocations\n========= ERROR SUMMARY: 0 errors\n",
    "RACECHECK": "========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)\n",
    "FILTERED": "",
    "SLEEP": "0",
    "STATUS": "0",
}
TESTS = [
    ("cudnnxx", "search", True),
    ("cudnnxx", "none", True),
    ("cudnnxx", "large", False),
    ("distributed", "alone", True),
    ("autograd", "cases", True),
    ("hazards", "autograd-exit", True),
    ("kernels", "kernels", True),
]


def sanitize(*flags, **changes):
    for name, body in ("program", PROGRAM), ("sanitizer", SANITIZER):
        Path(name).write_text(f"#!/bin/sh{body}\n")
        Path(name).chmod(0o755)
    Path("meson-info").mkdir(exist_ok=True)
    common = {"env": CLEAN | changes | {"LD_LIBRARY_PATH": "mesons-own"}}
    tests = [
        common
        | {"suite": [f"p:{suite}"], "name": name, "is_parallel": shares, "cmd": ["./program", "--tap", f"[#{name}]"]}
        for suite, name, shares in TESTS
    ]
    Path("meson-info/intro-tests.json").write_text(json.dumps(tests))
    command = [ROOT / "scripts/sanitize-gpu", "logs", "--build", ".", "--sanitizer", "./sanitizer", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_clean_run_passes_with_a_line_and_a_log_for_each_process():
    result = sanitize()
    assert result.returncode == 0, result
    both = ["control", "hazards-autograd-exit", "kernels-kernels"]
    names = {f"memcheck-{name}" for name in [*both, "autograd-cases", "cudnnxx-search"]}
    names |= {f"racecheck-{name}" for name in [*both, "autograd-cases.1", "autograd-cases.2"]}
    assert set(re.findall(r"^(\S+) +\d cases +\d+\.\d s  ok$", result.stdout, re.M)) == names
    assert {log.stem for log in Path("logs").iterdir()} == names
    calls = Path("calls").read_text()
    assert len(set(re.findall(r"--port (\d+)", calls))) == len(names)
    assert re.search(r"memcheck --leak-check full .* caching=1 leaks=1$", calls, re.M), calls
    assert {call.split()[1] for call in calls.splitlines() if "~[no_racecheck]" in call} == {"racecheck"}
    assert re.search(r"racecheck .* --kernel-name .*one\\, of two caching= leaks=$", calls, re.M), calls


def test_the_tests_of_our_kernels_have_the_gpu_to_themselves():
    assert sanitize("--jobs", "8", SLEEP="0.1").returncode == 0
    order = Path("order").read_text().splitlines()
    for number, line in enumerate(order):
        if line.startswith("start") and not re.search(r"search|leaks|races", line):
            assert order[number + 1] == line.replace("start", "end", 1), order


def test_every_kind_of_trouble_fails_and_is_named():
    for flags, changes, text in [
        (["--memory", "1e-6"], {"SLEEP": "30"}, "GiB of host memory"),
        ([], {"MEMCHECK": "========= ERROR SUMMARY: 3 errors\n"}, "ERROR SUMMARY: 3 errors"),
        ([], {"MEMCHECK": CLEAN["MEMCHECK"].replace("0 bytes", "8 bytes")}, "8 bytes leaked"),
        ([], {"RACECHECK": "========= RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)\n"}, "1 hazard"),
        ([], {"MEMCHECK": ""}, "gave no summary"),
        ([], {"STATUS": "139"}, "exit status 139"),
        ([], {"TAP": "ok 1 one\nnot ok 2 two\n"}, "only 1 passed"),
        ([], {"TAP": "ok 1 one # SKIP no GPU\nok 2 two # SKIP no GPU\n"}, "only 0 passed"),
        ([], {"LEAKS": ""}, "missed a tensor that was lost on purpose"),
        ([], {"RACES": ""}, "missed a race that was made on purpose"),
        (["--only", "search", "--timeout", "0.1"], {"SLEEP": "600"}, "timed out"),
        (["--deadline", "0"], {}, "not started"),
        (["--only", "absent"], {}, "0 of 0 processes"),
        (["--sanitizer", "./absent"], {}, "found no ./absent"),
        (["--build", "absent"], {}, "./run build"),
    ]:
        result = sanitize(*flags, **changes)
        assert result.returncode == 1 and text in result.stdout + result.stderr, (text, result)


def test_when_the_filter_breaks_racecheck_only_races_in_our_kernels_count():
    broken = "========= Internal Sanitizer Error: The Sanitizer failed to handle a hardware exception.\n"
    report = "========= Error: Race reported between Write access at {}+0x10\n========= RACECHECK SUMMARY: 1 hazard\n"
    assert sanitize(FILTERED=broken, RACECHECK=report.format("nvjet_tst_64x8")).returncode == 0
    for ours in "void kernels::<unnamed>::scan<float>(kernels::Scan)", "formula_3fa1":
        result = sanitize(FILTERED=broken, RACECHECK=report.format(ours))
        assert result.returncode == 1 and f"access at {ours}" in result.stdout, result
    assert "Internal Sanitizer Error" in sanitize(FILTERED=broken, RACECHECK=broken + CLEAN["RACECHECK"]).stdout


def test_the_filter_of_racecheck_takes_in_every_kernel_with_shared_memory():
    for source in ROOT.glob("kernels/src/*.cu*"):
        text = source.read_text()
        inside = re.search(r"^namespace kernels\b.*^}  // namespace kernels", text, re.M | re.S)
        assert (inside[0].count("__global__") if inside else 0) == text.count("__global__"), source
    generators = "".join(source.read_text() for source in ROOT.glob("autograd/src/device/codegen/*.cpp"))
    assert re.findall(r"__global__ .*\s+void (\w+)", generators) == ["KERNEL", "KERNEL"]
    assert '"formula_{:x}"' in generators
    assert not any("__shared__" in source.read_text() for source in ROOT.glob("autograd/src/**/*pp"))

    def with_includes(source):
        text = source.read_text()
        found = [folder / name for name in re.findall(r'#include "(.*)"', text) for folder in KERNEL_FOLDERS]
        return text + "".join(with_includes(header) for header in found if header.exists())

    left_out = set(runpy.run_path(ROOT / "scripts/sanitize-gpu")["NO_SHARED_MEMORY"])
    seen = set()
    for source in ROOT.glob("kernels/src/*.cu*"):
        names = set(re.findall(r"__global__ void (?:__launch_bounds__\(.*?\)\s+)?(\w+)\(", source.read_text()))
        seen |= names
        assert not (names & left_out and "__shared__" in with_includes(source)), source
    assert left_out < seen
