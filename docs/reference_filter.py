"""Prints a public header as the API reference should show it. Doxygen runs this on each one.

It leans on clang-format's indentation, and keeps every line's number, so that links to the source hold.
"""

import re
import sys
from pathlib import Path

# A member of a class, with its comment: a line indented by two, and what is deeper or closes it.
MEMBER = re.compile(r"^(?:  ///.*\n)*(?P<code>(?:  template .*\n)?  [^ /}\n].*\n(?:(?:   |  }).*\n)*)", re.MULTILINE)
FORMATTER = re.compile(r"^template <.*>\nstruct fmt::formatter<.*\n(?: .*\n)*};\n", re.MULTILINE)
ONE_RANK = re.compile(r"template <int Rank>\n  requires\(Rank == (\d)\)\nstruct (\w+)<Rank>")
CONDITIONALLY_EXPLICIT = re.compile(r"explicit\(.*?\) (?=[A-Z]\w*\()")
REQUIRED = re.compile(r"= [^=;]*detail::required_\w+<[^;]*;")


def blank(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")


def unless_internal(member: re.Match[str]) -> str:
    """Drops a member that is public only for the libraries' own templates."""
    signature = re.split(r"[{;]| = |\s: ", member["code"], maxsplit=1)[0]
    return blank(member) if re.search(r"\bdetail::|PrintedByCudnnxx", signature) else member[0]


def main() -> None:
    text = Path(sys.argv[1]).read_text()
    text = FORMATTER.sub(blank, text)
    text = ONE_RANK.sub(r"template <>\n\nstruct \2<\1>", text)  # or Doxygen merges them, and mixes their fields
    text = REQUIRED.sub(lambda default: "= required;" + blank(default), text)
    text = CONDITIONALLY_EXPLICIT.sub("", text)  # Doxygen takes it for the function's name
    sys.stdout.write(MEMBER.sub(unless_internal, text))


if __name__ == "__main__":
    main()
