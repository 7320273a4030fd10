"""MkDocs hooks that make a site of pages which are written to be read in the repository."""

import html
import logging
import re
import runpy
import sys
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.structure.files import File

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
ROOT_PAGES = {"index.md": ROOT / "README.md", "CHANGELOG.md": ROOT / "CHANGELOG.md"}
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")
FORMULA = re.compile(r'<(span|div) class="arithmatex">\s*\\[(\[](.*?)\\[)\]]\s*</\1>', re.DOTALL)
API_MARK = "<!-- docs/hooks.py puts the reference here. -->"

log = logging.getLogger("mkdocs.hooks")


def site_path(path: Path) -> str:
    """Where a file of the repository lies in the site. All pages are at the site's top."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    if path == ROOT_PAGES["index.md"]:
        return "index.md"
    name = path.relative_to(ROOT).as_posix()
    return name if path.suffix == ".md" else f"{name}.txt"  # a browser shows .txt, but downloads .yaml


def on_files(files, config):
    """Add the README, the changelog, and each file outside docs/ that a page links to."""
    outside = set(ROOT_PAGES.values())
    for page in *ROOT_PAGES.values(), *DOCS.glob("*.md"):
        targets = ((page.parent / link).resolve() for link in LINK.findall(page.read_text(encoding="utf-8")))
        outside |= {target for target in targets if target.is_file() and not target.is_relative_to(DOCS)}
    for path in sorted(outside):
        files.append(File.generated(config, site_path(path), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, page, **_):
    """Point the links at the site's copies, and fill in the API reference."""
    folder = Path(page.file.abs_src_path).parent
    markdown = LINK.sub(lambda link: site_path((folder / link[0]).resolve()), markdown)
    return markdown.replace(API_MARK, api_reference()) if API_MARK in markdown else markdown


def on_page_content(content, **_):
    """Convert the formulas to MathML, so that the site needs no script to show them."""

    def mathml(formula: re.Match) -> str:
        is_block = formula[1] == "div"
        markup = convert(html.unescape(formula[2]), display="block" if is_block else "inline")
        if "\\" in markup:
            log.warning("This formula has a command that cannot be converted: %s", formula[2])
        # Chromium ignores bold values of mathvariant, and bold is what marks a vector.
        markup = markup.replace('mathvariant="bold"', 'mathvariant="normal" style="font-weight: bold"')
        markup = markup.replace('mathvariant="bold-italic"', 'style="font-weight: bold"')
        return f'<div style="overflow: auto hidden; padding: 0.5em 0">{markup}</div>' if is_block else markup

    return FORMULA.sub(mathml, content)


def api_reference() -> str:
    """One mkdocstrings entry for each public name.

    `sem` imports its names on first use, which mkdocstrings cannot follow, so each entry names the home module.
    """
    sys.path.insert(0, str(ROOT))
    try:
        package = runpy.run_path(str(ROOT / "sem" / "__init__.py"))
    finally:
        sys.path.remove(str(ROOT))
    names = [name for name in package["__all__"] if not name.startswith("_")]
    groups = {
        "Functions": [name for name in names if name.islower()],
        "Classes": [name for name in names if not name.islower() and not name.endswith("Error")],
        "Exceptions": [name for name in names if name.endswith("Error")],
    }
    entries = []
    for title, group in groups.items():
        entries.append(f"## {title}")
        for name in sorted(group):
            home = package["_HOMES"].get(name) or package[name].__module__
            options = f"heading: sem.{name}, toc_label: sem.{name}, heading_level: 3"
            if name == "Config":  # its keys are in config.md
                options += ", members: false"
            elif not name.islower():  # an attribute or a method counts even without a docstring
                options += ", show_if_no_docstring: true, show_attribute_values: false, inherited_members: true"
            entries.append(f"::: {home}.{name}\n    options: {{{options}}}")
    return "\n\n".join(entries)
