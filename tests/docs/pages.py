"""Finds the project's Markdown pages, and splits each into prose and fenced blocks."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# A fenced block, with the HTML comments on the lines just above it.
FENCE = re.compile(
    r"^(?P<notes>(?: *<!--(?:(?!-->).)*-->\n)*) *```(?P<language>[^\n]*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Block:
    page: Path
    line: int  # of the opening fence
    language: str
    code: str
    notes: list[str]

    def __str__(self) -> str:
        return f"{self.page.relative_to(ROOT)}:{self.line}"

    def note(self, start: str) -> str | None:
        """The rest of the note that starts so."""
        return next((note.removeprefix(start).strip() for note in self.notes if note.startswith(start)), None)


def pages() -> list[Path]:
    return sorted(
        [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("data/*/*.md"), *ROOT.glob("tests/*/*.md")]
    )


def blocks(page: Path) -> list[Block]:
    text = page.read_text()
    return [
        Block(
            page,
            text.count("\n", 0, fence.start("language")) + 1,
            fence["language"].strip(),
            fence["code"],
            [" ".join(note.split()) for note in re.findall(r"<!--(.*?)-->", fence["notes"], re.DOTALL)],
        )
        for fence in FENCE.finditer(text)
    ]


def prose(page: Path) -> str:
    """The page with its blocks blanked, so that line numbers hold."""
    return FENCE.sub(lambda fence: "\n" * fence[0].count("\n"), page.read_text())
