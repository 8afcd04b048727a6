"""The manual has no dead links, and keeps up with the commands' own lists of options and views."""

import re

import pytest

from support.hprof import BUILD, HPROF_REPORT
from support.shell import ROOT, execute

PAGES = {page: page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(PAGES.values())
COMMANDS = sorted(path.name for path in (BUILD / "bin").glob("hprof-*"))


def without_code(text):
    return re.sub(r"^```.*?^```", "", text, flags=re.S | re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", without_code(page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def help_of(command):
    return execute([BUILD / "bin" / command, "--help"]).stdout


def options_of(command):
    return set(re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", help_of(command), re.M))


def views():
    return set(re.findall(r"^  (\S+)", help_of(HPROF_REPORT).split("\nViews:\n")[1], re.M))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    dead = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", without_code(PAGES[page])):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            dead.append(link)
    assert not dead


def test_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[ROOT / "README.md"]))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


@pytest.mark.parametrize("command", COMMANDS)
def test_options_are_described_and_examples_use_real_ones(command):
    options = options_of(command)
    assert options - {"--help", "--version"} <= set(re.findall(r"--[a-z-]+", MANUAL))
    # An example ends with its code span, its line, a pipe, a comment or the program's name.
    examples = re.findall(rf"{command} ((?:(?! \./| lmp)[^`\n|#])*)", MANUAL)
    assert {word for example in examples for word in re.findall(r"--[a-z-]+", example)} <= options


def test_every_view_is_listed_and_examples_use_real_ones():
    assert views() <= set(re.findall(r"`([a-z-]+)[ `]", PAGES[ROOT / "docs/views.md"]))
    assert set(re.findall(r"hprof-report ([a-z][a-z-]+)", MANUAL)) <= views()
