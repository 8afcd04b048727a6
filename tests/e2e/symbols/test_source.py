"""Inlined functions, source code with times, callers, and agreement with perf."""

import os
import re
import shutil
from collections import Counter

import pytest
from pytest import approx

from support.hprof import HPROF_REPORT, HPROF_RUN, Workspace
from support.machine import skip_for_lack_of
from support.mpi import OPENMPI
from support.programs import PROGRAMS, build, marked_line, source_file
from support.shell import only_line, require, unwrapped

NEAR = dict(abs=0.03)


@pytest.fixture(scope="module", params=["g++", "clang++"])
def inlined(request, tmp_path_factory):
    """The program is gone by the time of the merge, which has only the run's copy."""
    require(request.param, request.param.rstrip("+"))
    work = Workspace(tmp_path_factory.mktemp("inlined"))
    work.execute(request.param, "-O2", "-g", "-o", "inlined", source_file("inlined.cpp"))
    work.execute(HPROF_RUN, "./inlined")
    (work.folder / "inlined").unlink()
    return work.only_run()


def test_inlined_functions_are_frames(inlined):
    path = "main;outer;physics::middle"
    assert inlined.row("tree", path=path)["self_s"] == approx(0.1, **NEAR)
    assert inlined.row("tree", path=f"{path};innermost")["total_s"] == approx(0.2, **NEAR)
    assert inlined.self_s("outer") < 0.02
    assert [inlined.row("flat", name=name)["inlined"] for name in ("innermost", "outer")] == [1, 0]
    line = inlined.row("lines", name="innermost", line=marked_line("inlined.cpp", "innermost"))
    assert line["self_s"] == approx(0.2, **NEAR)


def test_inlined_and_called_copies_are_one_function(inlined):
    assert inlined.total_s("twice") == approx(0.2, **NEAR)


def test_lambda_keeps_its_frame_inside_an_algorithm_that_has_none(inlined):
    (row,) = (row for row in inlined.rows("tree") if row["name"].endswith("operator()"))
    assert row["path"] == f"main;outer;{row['name']}" and row["total_s"] == approx(0.1, **NEAR)


def test_optimised_code_draws_no_warning(inlined):
    assert "optimisation" not in inlined.report("summary") + inlined.said


def test_verdict_names_the_loop_and_not_its_accessors(work):
    run = work.profile(2, build("inlined.cpp", OPENMPI, "-O2", "-DWITH_MPI"))
    assert "smooth" in run.summary["verdict"]
    assert not [name for name in run.column("flat", "name") if re.search(r"r\[\]|Field", name)]
    line = run.row("lines", name="smooth", line=marked_line("inlined.cpp", "accessors"))
    assert line["self_s"] > run.self_s("smooth") / 4 > 0.55 / 4


def test_verdict_passes_over_library_templates_that_were_not_inlined(work):
    run = work.profile(2, build("inlined.cpp", OPENMPI, "-O0", "-DWITH_MPI"))
    assert sum(row["self_s"] for row in run.rows("flat") if row["name"].startswith("std::")) > 0.05
    assert "std::" not in run.summary["verdict"]
    assert not [name for name in run.column("causes", "name") if name.startswith("std::")]


def test_source_has_times_beside_the_code(inlined):
    rows = {row["line"]: row for row in inlined.table("source", "middle")["rows"]}
    calling, spinning = (
        marked_line("inlined.cpp", f"middle {verb}") for verb in ("calls", "spins")
    )
    assert [line for line in rows if line] == list(range(calling - 2, spinning + 2))
    assert (rows[calling]["self_s"], rows[calling]["total_s"]) == approx((0, 0.2), **NEAR)
    assert rows[spinning]["self_s"] == approx(0.1, **NEAR)
    assert "innermost(0.2);" in rows[calling]["code"]
    total = sum(row["total_s"] for row in rows.values())
    assert total == approx(inlined.total_s("physics::middle"))
    assert re.search(rf"0\.\d+ +{spinning} > +SPIN\(0\.1\);", inlined.report("source", "middle"))


def test_source_defaults_to_the_hottest_function_and_top_keeps_the_hottest_lines(inlined):
    assert inlined.table("source")["rows"][0]["name"] in ("innermost", "twice")
    last = max(row["line"] or 0 for row in inlined.table("source", "outer")["rows"])
    assert last == marked_line("inlined.cpp", "outer ends")
    (row,) = inlined.table("source", "outer", "--top=1")["rows"]
    assert row["line"] == marked_line("inlined.cpp", "outer calls")


@pytest.mark.parametrize(
    "typed, name",
    [
        ("physics::middle", "physics::middle"),
        ("MIDDLE", "physics::middle"),
        ("nermos", "innermost"),
        ("scale(double,int)", "scale(double, int)"),
        ("inlined.cpp:outer", "outer"),
        ("inlined:outer", "outer"),
    ],
)
def test_names_are_found_as_people_type_them(inlined, typed, name):
    assert inlined.table("source", typed)["rows"][0]["name"] == name


@pytest.mark.parametrize(
    "typed, advice",
    [
        (["scale"], ["'scale(int)'", "'scale(double, int)'"]),
        (["innremost"], ["did you mean innermost?"]),
        (["other.cpp:outer"], ["hprof-report flat"]),
    ],
)
def test_ambiguous_and_unknown_names_are_refused(work, inlined, typed, advice):
    result = work.execute(HPROF_REPORT, "source", *typed, inlined.folder, status=1)
    assert result.stdout == "" and all(text in only_line(result.stderr) for text in advice)


def test_static_namesakes_are_told_apart_by_their_files(work):
    for name in "left", "right":
        (work.folder / f"{name}.c").write_text(
            f'#include "common.h"\nstatic NOINLINE void step(void) {{ SPIN(0.05); /* {name} */ }}\n'
            f"void {name}(void) {{ step(); }}\n"
        )
    (work.folder / "main.c").write_text("void left(), right(); int main() { left(); right(); }")
    work.execute("gcc", "-O1", "-g", f"-I{PROGRAMS}", "left.c", "right.c", "main.c")
    run = work.profile_serial("./a.out")
    refusal = work.execute(HPROF_REPORT, "source", "step", status=1).stderr
    for name in "left", "right":
        assert f"'{name}.c:step'" in refusal
        (row,) = run.table("source", f"{name}.c:step")["rows"]
        assert f"/* {name} */" in row["code"]


@pytest.fixture
def editable(work):
    """A run that is not merged yet, and its source."""
    (work.folder / "src").mkdir()
    source = work.folder / "src/spin.c"
    source.write_text('#include "common.h"\nint main(void)\n{\n\tSPIN(0.1); /* \x1b[2J */\r\n}\n')
    work.execute("gcc", "-g", f"-I{PROGRAMS}", "-o", "spin", "src/spin.c")
    work.execute(HPROF_RUN, "-o", "run", "./spin")
    return source


def listing(run, *options):
    """The code of the line that took the time, and the notes."""
    found = run.table("source", "main", *options)
    (row,) = (row for row in found["rows"] if row["line"] == 4)
    assert row["total_s"] == approx(0.1, **NEAR)
    return row["code"], " ".join(found["notes"])


def test_source_that_is_moved_or_changed_after_the_merge_is_noticed(work, editable):
    run = work.only_run()
    code, notes = listing(run)
    assert "SPIN" in code and notes == ""
    assert "\x1b" not in run.report("source") and "\r" not in run.report("source")
    (work.folder / "kept/src").mkdir(parents=True)
    shutil.copy(editable, work.folder / "kept/src")
    editable.write_text(editable.read_text().replace("{", "{\n"))
    assert listing(run)[0] is None and "has changed" in listing(run)[1]
    folders = f"--source-path={editable.parent}:{work.folder}/kept"
    assert listing(run, folders) == (code, "")
    editable.unlink()
    os.mkfifo(editable)
    assert listing(run)[0] is None and "--source-path" in listing(run)[1]
    assert listing(run, folders) == (code, "")


def test_source_that_is_changed_before_the_merge_is_noticed(work, editable):
    editable.write_text(editable.read_text() + "\n")
    run = work.only_run()
    assert "SPIN" in listing(run)[0] and "newer than the build" in listing(run)[1]
    editable.write_text("\n" + editable.read_text())
    assert listing(run)[0] is None and "has changed" in listing(run)[1]


def test_code_without_lines_says_what_to_do(work):
    run = work.profile_serial(build("library_calls.c", None, "-g0", "-O0", "-lm"), 0.1)
    assert "with -g" in run.report("source", "series")
    assert "optimisation" not in run.report("summary"), "nothing tells how it was built"


def test_fortran_procedure_is_listed_to_its_end(work):
    run = work.profile_serial(build("names.f90", None, "-O0"))
    code = [row["code"] for row in run.table("source", "ADVANCE")["rows"]]
    assert "subroutine advance" in code[0] and "end subroutine" in code[-1]
    assert "without optimisation" in run.said


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_summary_warns_of_hot_code_without_optimisation(work, compiler):
    require(compiler, compiler)
    work.execute(compiler, "-g", source_file("library_calls.c"), "-lm")
    run = work.profile_serial("./a.out", 0.2)
    for text in unwrapped(run.merge.stdout), " ".join(run.view("summary")["notes"]):
        assert re.search(r"without optimisation, above all in \w+ \(library_calls\.c\)", text)


def test_callers_lead_from_a_function_up_to_main(planted):
    rows = {row["path"]: row for row in planted.table("callers", "MPI_Allreduce")["rows"]}
    assert rows["MPI_Allreduce;count_ranks;main"]["calls"] == 40
    assert rows["MPI_Allreduce"]["time_s"] == planted.total_s("MPI_Allreduce")
    assert planted.row("callers", path="slow_function")["time_s"] == planted.self_s("slow_function")
    assert re.search(r"MPI_Allreduce\n.*  count_ranks\n", planted.report("callers", "allreduce"))


def test_shares_agree_with_perf(work):
    """Both tools watch the same execution, so that the machine's noise cannot part them."""
    require("perf", "linux-perf")
    record = (
        "perf record --no-buildid-cache --event=cpu-clock:u --freq=1999 -o perf.data --".split()
    )
    if work.execute(*record, "true", status=None).returncode != 0:
        skip_for_lack_of("the right to record with perf; see kernel.perf_event_paranoid")
    program = build("library_calls.c", None, "-O2", "-lm")
    run = work.only_run(work.execute(*record, HPROF_RUN, program, 4))
    report = (
        "perf report -i perf.data --stdio --comms=library_calls --fields=sample,dso,sym".split()
    )
    theirs, ours = Counter(), Counter()
    # Without its debug file, neither tool can name the variant of sin that the library chose.
    for count, module, name in re.findall(
        r"^ *(\d+) +(\S+) +\[\.\] (\S+)", work.execute(*report).stdout, re.M
    ):
        theirs["sin" if module.startswith("libm.") else name] += int(count)
    for row in run.rows("flat"):
        if row["samples"]:
            ours["sin" if row["module"].startswith("libm.") else row["name"]] += row["self_s"]
    assert {"sin", "series", "hashes"} <= {name for name, _ in theirs.most_common(4)}
    for name, count in theirs.most_common(4):
        share, own = count / sum(theirs.values()), ours[name] / sum(ours.values())
        print(f"{name}: perf {share:.1%}, hprof {own:.1%}")
        assert own == approx(share, abs=0.03), name
