"""Checks that each test that README.md in this folder names is in the file that it names."""

import re
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
PAGE = (TESTS / "hazards/README.md").read_text()
CITATION = r'`([\w/.]+)`: ((?:"[^"]+"(?:, )?)+)'


def names_in(file):
    """The names that the file's tests are reported under."""
    text = (TESTS / file).read_text()
    if file.endswith(".py"):
        return {name.replace("_", " ") for name in re.findall(r"^def test_(\w+)\(", text, re.M)}
    return set(re.findall(r'^\w*TEST_CASE\w*\((?:\w+, )?\s*"([^"]+)"', text, re.M))


def test_every_row_names_tests_that_exist():
    rows = [line.split(" | ")[-1].removesuffix(" |") for line in PAGE.splitlines() if line.startswith("| ")]
    cells = [cell for cell in rows if cell != "Tests"]
    assert cells
    for cell in cells:
        for citation in cell.split("<br>"):
            found = re.fullmatch(CITATION, citation)
            assert found, citation
            missing = set(re.findall(r'"([^"]+)"', found[2])) - names_in(found[1])
            assert not missing, (found[1], missing)
