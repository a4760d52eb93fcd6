"""The links among the Markdown pages, and from them to the source."""

import re
from collections import Counter

from pages import ROOT, pages, prose

LINK = re.compile(r"""\]\(([^)\s]+)\)|^\[[^]]+\]: *(\S+)|\b(?:href|src)="([^"]+)\"""", re.MULTILINE)


def anchors(page):
    """The names that GitHub gives to the page's headings."""
    seen, names = Counter(), set()
    for heading in re.findall(r"^#+ +(.*)$", prose(page), re.MULTILINE):
        name = re.sub(r"[^\w\- ]", "", re.sub(r"\]\([^)]*\)", "", heading).lower()).replace(" ", "-")
        names.add(f"{name}-{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return names


def links(page):
    """Each relative link: where it stands, its file and its anchor."""
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for link in LINK.finditer(text):
        target = link[link.lastindex]
        if not re.match(r"[a-z]+:", target):
            path, _, anchor = target.partition("#")
            line = text.count("\n", 0, link.start()) + 1
            yield f"{page.relative_to(ROOT)}:{line}: {target}", (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_to_a_file_of_the_project():
    found = [link for page in pages() for link in links(page)]
    broken = [where for where, file, _ in found if not file.exists() or not file.is_relative_to(ROOT)]
    assert found and not broken, "\n".join(broken)


def test_every_anchor_is_a_heading():
    found = [(where, file, anchor) for page in pages() for where, file, anchor in links(page) if anchor]
    broken = [where for where, file, anchor in found if file not in pages() or anchor not in anchors(file)]
    assert found and not broken, "\n".join(broken)


def test_the_readme_leads_to_every_page_of_the_manual():
    reached = {file for _, file, _ in links(ROOT / "README.md")}
    missing = set(ROOT.glob("docs/**/*.md")) - reached
    assert not missing, missing
