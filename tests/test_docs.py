"""The README and the manual name only files, headings, commands, options, calls and keys that exist."""

import ast
import inspect
import re
import shlex
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_args, get_origin

import pytest
import typer
from ruamel.yaml import YAML

import sem
from sem.cli.main import app
from sem.config.medium import Material
from sem.config.overrides import apply_override
from sem.config.section import Section

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
COMMANDS = typer.main.get_command(app).commands

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page: Path, language: str) -> list[str]:
    return [text for kind, text in FENCE.findall(page.read_text(encoding="utf-8")) if kind == language]


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def spans(page: Path) -> list[str]:
    return re.findall(r"`([^`]+)`", prose(page))


def links(page: Path) -> Iterator[tuple[Path, str]]:
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def sem_calls(line: str) -> Iterator[list[str]]:
    """The arguments of each `sem` in a shell line."""
    for part in re.split(r" (?:&&|\|) ", line):
        words = shlex.split(part, comments=True)
        if "sem" in words and words[0] in ("sem", "mpiexec", "srun"):
            yield words[words.index("sem") + 1 :]


def sections(kind: Any) -> list[type[Section]]:
    """Those that a value of this type, or its entries, may be."""
    if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Section):
        return [kind]
    return [section for part in get_args(kind) for section in sections(part)]


def unknown_keys(value: Any, kind: Any) -> list[str]:
    choices = sections(kind)
    if isinstance(value, list):
        return [key for entry in value for key in unknown_keys(entry, kind)]
    if not choices or not isinstance(value, dict):
        return []
    fields = {key: field.annotation for choice in choices for key, field in choice.model_fields.items()}
    inner = (unknown_keys(entry, fields[key]) if key in fields else [key] for key, entry in value.items())
    return [key for keys in inner for key in keys]


def unknown_in_override(override: str) -> list[str]:
    return unknown_keys(apply_override({}, re.sub(r"\.\d+", "", override))[0], sem.Config)


@every_page
def test_links_and_paths_exist(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"
    inputs = r"(?<![\w/])(?:sem|tests|scripts|configs|meshes|kernels)/[\w/]+\.(?:py|sh|yaml|msh|cuh?)\b"
    for name in re.findall(inputs, page.read_text(encoding="utf-8")):
        assert (ROOT / name).exists()


def test_every_page_picture_and_example_is_linked():
    linked = {target for page in PAGES for target, _ in links(page)}
    assert not {*ROOT.glob("docs/*.md"), *ROOT.glob("docs/images/*"), *ROOT.glob("configs/*.yaml")} - linked


@every_page
def test_command_lines_parse(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        for name, *arguments in sem_calls(line):
            with COMMANDS[name].make_context(name, arguments.copy()):
                pass
            for option, value in pairwise(arguments):
                assert option != "--set" or not unknown_in_override(value), line


@every_page
def test_commands_in_the_text_have_those_options(page):
    for span in spans(page):
        if call := re.match(r"sem ([a-z]+)", span):
            options = {option for parameter in COMMANDS[call[1]].params for option in parameter.opts}
            assert set(re.findall(r"(?<= )--?[a-z][a-z-]*", span)) <= {*options, "--help"}, span


@every_page
def test_python_compiles_and_its_names_exist(page):
    if page.name == "CHANGELOG.md":  # it names what has gone
        return
    for name in re.findall(r"(?<![\w./])sem(?:\.\w+)+", "\n".join(spans(page) + blocks(page, "python"))):
        resolve_name(name)
    for node in (node for block in blocks(page, "python") for node in ast.walk(ast.parse(block))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("sem"):
            for alias in node.names:
                resolve_name(f"{node.module}.{alias.name}")
        if isinstance(node, ast.Call) and re.fullmatch(r"sem(\.\w+)+", name := ast.unparse(node.func)):
            inspect.signature(resolve_name(name)).bind(*node.args, **{word.arg: None for word in node.keywords})


@every_page
def test_yaml_keys_are_known(page):
    for block in blocks(page, "yaml"):
        content = YAML(typ="safe").load(block)
        assert not unknown_keys(content, Material if "model" in content else sem.Config), block


def test_unknown_keys_are_found_at_any_depth():
    assert unknown_keys({"sources": [{"time_function": {"f0": 1}}], "tim": {}}, sem.Config) == ["f0", "tim"]
    assert unknown_in_override("materials.0.vp.valu=1") == ["valu"]


def test_the_readme_and_the_site_group_every_page_alike():
    navigation = YAML(typ="safe").load(ROOT / "mkdocs.yml")["nav"]
    in_site = {
        group: [page if isinstance(page, str) else next(iter(page.values())) for page in pages]
        for entry in navigation
        for group, pages in entry.items()
        if isinstance(pages, list)
    }
    in_readme, group = {}, ""
    for title, cell in re.findall(r"^\|([^|]*)\| (\[[^|]*)\|", prose(ROOT / "README.md"), re.MULTILINE):
        group = title.strip() or group
        in_readme.setdefault(group, []).extend(re.findall(r"docs/(\w+\.md)", cell))
    assert in_site == in_readme
    assert sorted(page for pages in in_site.values() for page in pages) == [page.name for page in PAGES[2:]]
