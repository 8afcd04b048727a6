"""A report.html that no longer fits its merged.h5, or this version of hprof, is remade."""

import shutil

import pytest

from support.hprof import BUILD, HPROF_MERGE, HPROF_REPORT, unpack_sample_run
from support.shell import execute
from support.viewer import records, report_data, serving


@pytest.fixture
def merged(tmp_path):
    folder = unpack_sample_run("traced", tmp_path)
    execute([HPROF_MERGE, folder])
    return folder


def ranks_in_report(folder):
    return [row["rank"] for row in records(report_data(folder)["parts"]["ranks"])]


def report(folder):
    execute([HPROF_REPORT, "flat", folder, "--ranks", 0])


def export(folder):
    execute([BUILD / "bin/hprof-export", folder, "-f", "folded", "-o", folder.parent / "stacks"])


def view(folder):
    with serving(folder):
        pass


@pytest.mark.parametrize("command", [report, export, view])
def test_a_report_of_the_release_is_remade_for_the_whole_run(merged, command):
    page = merged / "report.html"
    current = page.read_text()
    page.write_text(current[: current.rindex("<!-- hprof report")].replace("<body>", "<body>old"))
    command(merged)
    assert page.read_text() == current


def test_a_report_follows_a_merge_that_another_command_makes(merged):
    assert ranks_in_report(merged) == [0, 1]
    (merged / "ranks/rank-000001.h5").unlink()
    report(merged)
    assert ranks_in_report(merged) == [0]


def test_a_current_report_is_kept_also_in_a_copy(merged, tmp_path):
    copy = tmp_path / "copy"
    copy.mkdir()
    for name in "merged.h5", "report.html":
        shutil.copyfile(merged / name, copy / name)
    for folder in merged, copy:
        before = (folder / "report.html").stat()
        report(folder)
        after = (folder / "report.html").stat()
        assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_only_a_report_that_hprof_wrote_is_replaced(merged):
    page = merged / "report.html"
    page.write_text("<title>My notes</title>")
    report(merged)
    assert page.read_text() == "<title>My notes</title>"
    page.unlink()
    report(merged)
    assert not page.exists()
