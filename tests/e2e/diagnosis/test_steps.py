"""The main loop is found without annotation, and its slow steps are explained."""

import re

import pytest

from support.mpi import OPENMPI
from support.programs import build
from support.shell import ROOT, require

STEPS = 100


def profile(work, ranks, scenario, *flags):
    return work.profile(ranks, build("steps.c", OPENMPI, *flags), scenario)


def notes(table):
    return " ".join(table["notes"])


@pytest.mark.parametrize("ranks, flags", [(1, ("-O3", "-s")), (3, ())])
def test_steps_are_told_from_set_up_solver_and_output(work, ranks, flags):
    run = profile(work, ranks, "solver_and_output", *flags)
    rows = run.rows("steps")
    assert [row["step"] for row in rows] == list(range(STEPS))
    assert run.rows("steps", ranks=ranks - 1)[-1]["step"] == STEPS - 1

    middle = [row["from_s"] + row["length_s"] / 2 for row in rows]
    span = run.table("steps", "--from", f"{middle[19]:.9f}", "--to", f"{middle[60]:.9f}")
    assert [row["step"] for row in span["rows"]] == list(range(20, 60))


def test_slow_steps_are_named_with_their_function_and_rank(work):
    table = profile(work, 2, "slow_steps").view("steps")
    assert len(table["rows"]) == STEPS
    assert "3 of 100 steps stand out (one in every 30: steps 10, 40, 70)" in notes(table)
    assert "in refine on rank 1" in notes(table)
    for row in table["rows"][10:71:30]:
        assert row["length_s"] > 0.05 and row["wait_s"] > 0.04 and row["late_rank"] == 1


def test_a_drift_is_named_with_its_function_and_rank(work):
    assert re.search(
        "drifts? from .* later ones. The extra work is in sort_particles on rank 1",
        notes(profile(work, 2, "drift").view("steps")),
    )


@pytest.mark.parametrize("scenario", ["halo_sides", "two_phases"])
def test_a_step_may_pass_one_line_several_times(work, scenario):
    run = profile(work, 2, scenario)
    assert len(run.rows("steps")) == STEPS
    assert "slow steps" not in [row["kind"] for row in run.rows("verdict")]


def test_a_program_without_a_loop_is_told_so(work):
    table = profile(work, 2, "no_loop").view("steps")
    assert not table["rows"] and "No main loop was found" in notes(table)


def test_the_steps_of_lammps_are_those_that_it_counts(work):
    require("lmp", "lammps")
    slab = (ROOT / "docs/examples/in.slab").read_text().replace("0 10 0 10", "0 4 0 4")
    (work.folder / "in.slab").write_text(slab + "thermo 5\nrun 50\n")
    run = work.profile(2, "lmp", "-in", "in.slab", "-log", "none")
    counted = re.findall(r"Loop time of .* for (\d+) steps", run.launch.stdout)
    assert len(run.rows("steps")) == sum(map(int, counted)) == 450
    assert "is in LAMMPS_NS::Verlet::run" in notes(run.view("steps"))
