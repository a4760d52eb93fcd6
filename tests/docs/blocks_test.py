"""Compiles every C++ block of the Markdown pages. Prints TAP. README.md in this folder has the conventions.

Usage: blocks_test.py [PAGE...] [--libraries NAME,...] [-- COMPILER FLAG...]
"""

import argparse
import os
import re
import subprocess
import sys
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from pages import ROOT, Block, blocks, pages, prose

OTHER_LANGUAGES = {"cmake", "csv", "ini", "json", "meson", "python", "sh", "text"}
NOTES = ("given:", "declarations", "excerpt of ", "copy of ", "must not compile")
SIGNS = {
    "cudnnxx": re.compile(r"\bcx::|\bcudnnxx(::|/)|\bcu(dnn|da)[A-Z]"),
    "autograd": re.compile(r"\b(ag|nn|optim)::|\bautograd\b"),
}
INCLUDE_FOLDERS = [
    "tests/docs",
    "cudnnxx/include",
    "cudnnxx/src",
    "autograd/include",
    "autograd/src",
    "kernels/include",
]
STRICT = ["-pedantic-errors", "-Werror=return-type", "-Werror=unused-result", "-Wno-deprecated-declarations"]

Check = Callable[[], str]  # gives what is wrong, or ""


def libraries_of(code: list[Block]) -> frozenset[str]:
    text = "\n".join(block.code + (block.note("given:") or "") for block in code)
    return frozenset(name for name, sign in SIGNS.items() if sign.search(text)) or frozenset({"autograd"})


def located(block: Block) -> str:
    return f'#line {block.line + 1} "{block.page.relative_to(ROOT)}"\n{block.code}'


def givens(block: Block) -> str:
    text = f'#line {block.line} "{block.page.relative_to(ROOT)}"\n'
    for declaration in filter(None, map(str.strip, (block.note("given:") or "").split(";"))):
        parts = re.fullmatch(r"(.+?) (\w+(?:, ?\w+)*)", declaration)
        if parts is None:
            sys.exit(f"{block}: '{declaration}' is not of the form 'TYPE a, b'")
        text += "".join(f"auto& {name} = given<{parts[1]}>(); " for name in parts[2].split(","))
    return text + "\n"


def unit(libraries: frozenset[str], code_of_pages: list[list[Block]]) -> str:
    """One source file, with a namespace for each page. Its statements are one function, in ever deeper scopes."""
    text = "".join(f'#include "{name}_context.hpp"\n' for name in sorted(libraries))
    for number, code in enumerate(code_of_pages):
        declarations = [block for block in code if block.note("declarations") is not None]
        statements = [block for block in code if block not in declarations]
        text += f"namespace page{number} {{\n"
        text += "".join(givens(block) + located(block) for block in declarations)
        text += "void statements() {\n"
        text += "".join(f"{{\n{givens(block)}{{\n{located(block)}" for block in statements)
        text += "}}" * len(statements) + "}}\n"
    return text


def diagnostics(compiler: list[str], source: str) -> str:
    """What the compiler says if it refuses the source."""
    includes = [f"-I{folder}" for folder in INCLUDE_FOLDERS]
    command = [*compiler, "-std=c++20", "-fsyntax-only", *STRICT, *includes, "-x", "c++", "-"]
    env = {**os.environ, "LC_ALL": "C"}
    result = subprocess.run(command, input=source, cwd=ROOT, env=env, capture_output=True, text=True, check=False)
    return (result.stderr or f"the compiler ended with {result.returncode}") if result.returncode else ""


def check_refusal(compiler: list[str], source: str, block: Block) -> str:
    shown = next((later for later in blocks(block.page) if later.line > block.line), None)
    if shown is None or shown.language != "text" or "error: " not in shown.code:
        return f"{block}: the next block must be text with the compiler's error"
    said = diagnostics(compiler, source)
    first = next((line for line in said.splitlines() if "error: " in line), "no error")
    wanted = " ".join(shown.code[shown.code.index("error: ") :].split())
    return "" if first.endswith(wanted) else f"{shown}: shows '{wanted}', but the compiler gives '{first}'"


def check_quotation(block: Block) -> str:
    whole = block.note("copy of ")
    source = ROOT / (whole or block.note("excerpt of ") or "")
    if source.suffix not in (".cpp", ".hpp", ".cu", ".cuh") or not source.is_file():
        return f"{block}: {source} is not a source file"
    if whole:
        code = textwrap.dedent(block.code)
        same = source.read_text().endswith(code) and re.fullmatch(r"(//.*\n)*", source.read_text().removesuffix(code))
    else:
        same = " ".join(block.code.split()) in " ".join(source.read_text().split())
    return "" if same else f"{block}: differs from {source.relative_to(ROOT)}"


def is_quotation(block: Block) -> bool:
    return bool(block.note("copy of ") or block.note("excerpt of "))


def check_fences(chosen: list[Path]) -> str:
    """Finds code that the other checks would miss."""
    faults = [f"{page}: a fence is not closed, or not ```" for page in chosen if re.search("```|~~~", prose(page))]
    for block in (block for page in chosen for block in blocks(page)):
        if block.language not in {"cpp", *OTHER_LANGUAGES} and not is_quotation(block):
            faults.append(f"{block}: the language must be cpp or one of {sorted(OTHER_LANGUAGES)}")
        faults += [f"{block}: unknown note '{note}'" for note in block.notes if not note.startswith(NOTES)]
    return "\n".join(faults)


def checks(chosen: list[Path], built: set[str], compiler: list[str]) -> Iterator[tuple[str, Check]]:
    yield "every fence is of a known kind", partial(check_fences, chosen)
    fragments = defaultdict(list)
    for page in chosen:
        code: list[Block] = []
        for block in blocks(page):
            if is_quotation(block):
                yield f"{block} is as in its source", partial(check_quotation, block)
            elif block.language != "cpp":
                continue
            elif block.note("must not compile") is not None:
                if (libraries := libraries_of([*code, block])) <= built:
                    source = unit(libraries, [[*code, block]])
                    yield f"{block} gives the error shown", partial(check_refusal, compiler, source, block)
            elif re.search(r"^ *#include", block.code, re.MULTILINE):
                if libraries_of([block]) <= built:
                    yield f"{block} compiles alone", partial(diagnostics, compiler, located(block))
            else:
                code.append(block)
        if code:
            fragments[libraries_of(code)].append(code)
    for libraries, code_of_pages in fragments.items():
        if libraries <= built:
            name = f"{sum(map(len, code_of_pages))} blocks that use {' and '.join(sorted(libraries))} compile"
            yield name, partial(diagnostics, compiler, unit(libraries, code_of_pages))


def main() -> int:
    arguments, compiler = sys.argv[1:], ["c++", "-isystem/usr/local/cuda/include"]
    if "--" in arguments:
        arguments, compiler = arguments[: arguments.index("--")], arguments[arguments.index("--") + 1 :]
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("pages", nargs="*", type=lambda name: Path(name).resolve())
    parser.add_argument("--libraries", default=",".join(SIGNS))
    options = parser.parse_args(arguments)

    cases = list(checks(options.pages or pages(), set(options.libraries.split(",")), compiler))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        faults = list(pool.map(lambda case: case[1](), cases))
    print(f"1..{len(cases)}")
    for number, ((name, _), fault) in enumerate(zip(cases, faults, strict=True), 1):
        print(f"{'not ok' if fault else 'ok'} {number} {name}")
        if fault:
            print(textwrap.indent(fault, "# "))
    return int(any(faults))


if __name__ == "__main__":
    sys.exit(main())
