"""The manual has no dead links or paths, and keeps up with the options, views and columns."""

import re
import tarfile

import pytest

from support.hprof import BUILD, HPROF_REPORT
from support.shell import ROOT, execute

DOCS = ROOT / "docs"
PAGES = {page: page.read_text() for page in [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]}
MANUAL = "\n".join(PAGES.values())
COMMANDS = sorted(path.name for path in (BUILD / "bin").glob("hprof-*"))
SOURCE_FOLDERS = "runtime", "mpiwrap", "merge", "analysis", "scripts", "tests", "docs"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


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


def links(page):
    """The file and the anchor, or "", of each link within the project."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", without_code(PAGES[page])):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


@each_page
def test_links_lead_somewhere(page):
    dead = [
        (target, anchor)
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not dead


@each_page
def test_source_paths_exist(page):
    """A path with a placeholder, NAME or <name>, stands for a file that the reader will write."""
    text = re.sub(r"\]\([^)]+\)", "]", PAGES[page])
    paths = re.findall(rf"(?<![\w/.-])(?:{'|'.join(SOURCE_FOLDERS)})/[\w/.*<-]*", text)
    paths = [path.rstrip(".") for path in paths if "NAME" not in path and "<" not in path]
    # A source file may also be named by the end of its path, as in `probe/relink.c`.
    ends = re.findall(r"`([a-z_]+/[a-z_/]+\.(?:c|h|js|py))`", text)
    missing = [path for path in paths if not any(ROOT.glob(path))]
    for end in set(ends) - set(paths):
        if not any(any((ROOT / top).rglob(end)) for top in SOURCE_FOLDERS):
            missing.append(end)
    assert not missing


def test_index_lists_every_page():
    index = DOCS / "index.md"
    assert {target for target, _ in links(index)} == set(DOCS.rglob("*.md")) - {index}
    assert (index, "") in links(ROOT / "README.md")


def test_overview_has_the_folders_of_the_source():
    layout = PAGES[DOCS / "internals/overview.md"].split("## Layout")[1].split("```")[1]
    sections = re.findall(r"^(\w+)/.*\n((?: .*\n)*)", layout, re.M)
    listed = {top: set(re.findall(r"(\w+)/", lines)) for top, lines in sections}
    assert listed == {
        top: {path.name for path in (ROOT / top).glob("[a-z]*") if path.is_dir()}
        for top in ("runtime", "mpiwrap", "merge", "analysis")
    }


@pytest.mark.parametrize("command", COMMANDS)
def test_options_are_described_and_examples_use_real_ones(command):
    options = options_of(command)
    assert options - {"--help", "--version"} <= set(re.findall(r"--[a-z-]+", MANUAL))
    # An example ends with its code span, its line, a pipe, a comment or the program's name.
    examples = re.findall(rf"{command} ((?:(?! \./| lmp)[^`\n|#])*)", MANUAL)
    assert {word for example in examples for word in re.findall(r"--[a-z-]+", example)} <= options


def test_every_view_is_listed_and_examples_use_real_ones():
    assert views() <= set(re.findall(r"`([a-z-]+)[ `]", PAGES[DOCS / "reference/views.md"]))
    assert set(re.findall(r"hprof-report ([a-z][a-z-]+)", MANUAL)) <= views()


def test_every_view_has_the_listed_columns(work):
    with tarfile.open(ROOT / "tests/formats/v1/traced.tar.xz") as archive:
        archive.extractall(work.folder)
    listed = re.findall(
        r"^- \*\*(\S+)\*\*: `(.*?)`", PAGES[DOCS / "reference/columns.md"], re.M | re.S
    )
    printed = {}
    for view in views():
        runs = ["traced"] * (2 if view == "diff" else 1)
        csv = work.execute(HPROF_REPORT, view, *runs, "--format=csv").stdout
        printed[view] = csv.splitlines()[0].split(",")
    assert printed == {view: columns.split() for view, columns in listed}
