"""Tests ./run's installer, with stand-ins for the system's tools, and its count of the tests."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def install(tools, pkg_config="true", apt="true"):
    """Runs the installer with only these tools on the PATH. Gives its result and apt-get's arguments."""
    scripts = dict.fromkeys(tools, "true") | {"pkg-config": pkg_config, "sudo": '"$@"'}
    for name, body in (scripts | {"apt-get": f'echo "$*" >> calls; {apt}'}).items():
        Path(name).write_text(f"#!/bin/sh\n{body}\n")
        Path(name).chmod(0o755)
    Path("env").symlink_to(shutil.which("env"))
    Path("calls").touch()
    command = [shutil.which("bash"), "-euc", f'source "{ROOT}/scripts/packages.sh"; install_build_packages']
    result = subprocess.run(command, env={"PATH": Path.cwd()}, capture_output=True, text=True, check=False)
    return result, Path("calls").read_text()


def tally(programs, *flags):
    lines = [json.dumps({"name": "t", "result": result, "stdout": stdout}) for result, stdout in programs]
    Path("log").write_text("\n".join(lines))
    command = [sys.executable, ROOT / "scripts/tally.py", "log", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.returncode, result.stdout.splitlines()[-1]


def test_nothing_is_installed_when_nothing_is_missing():
    result, calls = install(["g++", "meson", "ninja", "python3"])
    assert (result.returncode, result.stderr, calls) == (0, "", "")


def test_only_what_is_missing_is_installed_and_that_is_said():
    result, calls = install(["g++", "ninja", "python3", "ccache"], pkg_config='[ "$2" != fmt ]')
    assert result.returncode == 0 and "apt-get: meson libfmt-dev" in result.stderr
    assert calls.endswith("--no-install-recommends meson libfmt-dev\n")


def test_a_tool_that_cannot_be_installed_stops_the_run():
    result, _ = install(["ninja", "python3", "meson"], apt="false")
    assert result.returncode == 1 and "Could not install: g++" in result.stderr


def test_a_skip_is_not_a_pass_and_fails_when_a_gpu_is_required():
    log = [("OK", "ok 1 a\nok 2 b # SKIP no GPU\n1..2\n")]
    assert tally(log) == (0, "1 passed, 0 failed, 1 skipped")
    assert tally(log, "--require-gpu") == (1, "1 passed, 1 failed, 0 skipped")


def test_a_crash_a_silent_program_and_an_empty_log_are_failures():
    assert tally([("ERROR", "ok 1 a\n"), ("FAIL", "not ok 1 a\n")]) == (1, "1 passed, 2 failed, 0 skipped")
    assert tally([("OK", "")]) == (1, "0 passed, 1 failed, 0 skipped")
    assert tally([]) == (1, "0 passed, 1 failed, 0 skipped")


def test_an_unknown_command_gets_the_usage():
    result = subprocess.run([ROOT / "run", "trian"], capture_output=True, text=True, check=False)
    assert result.returncode == 2 and 'no command "trian"' in result.stderr and "Usage:" in result.stderr
