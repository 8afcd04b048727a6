"""Real applications from Debian give the same results under hprof, with every message matched."""

import re
import shutil
import warnings
from pathlib import Path

import pytest

from support.machine import skip_for_lack_of
from support.shell import lines_with, require

LAMMPS_MELT = Path("/usr/share/lammps/examples/melt/in.melt")
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
PSEUDOPOTENTIAL = Path("/usr/share/espresso/pseudo/Si.pz-vbc.UPF")

SILICON = f"""\
&control
  pseudo_dir = '{PSEUDOPOTENTIAL.parent}', outdir = '.'
/
&system
  ibrav = 2, celldm(1) = 10.2, nat = 2, ntyp = 1, ecutwfc = 18
/
&electrons
/
ATOMIC_SPECIES
Si 28.086 {PSEUDOPOTENTIAL.name}
ATOMIC_POSITIONS alat
Si 0 0 0
Si 0.25 0.25 0.25
K_POINTS automatic
2 2 2 1 1 1
"""


def read_example(path, package):
    if not path.exists():
        pytest.skip(f"{path} is missing; it comes with {package}")
    return path.read_text()


def thermodynamics(output):
    return re.search(r"^\s*Step.*?(?=^Loop time)", output, re.M | re.S)[0]


@pytest.mark.alone
def test_lammps_has_the_same_results_and_its_own_timers_agree(work):
    require("lmp", "lammps")
    melt = re.sub(r"(?m)^run.*", "run 2000", read_example(LAMMPS_MELT, "lammps-examples"))
    (work.folder / "in.melt").write_text(melt)
    command = "lmp", "-in", "in.melt", "-log", "none"
    plain = work.launch(2, *command)
    run = work.profile(2, *command)
    run.assert_whole(2)
    assert thermodynamics(run.launch.stdout) == thermodynamics(plain.stdout)

    # LAMMPS times by the wall. On a busy machine that includes time off the CPU, which hprof gives
    # a row of its own; LAMMPS says how much there was in all.
    output = run.launch.stdout
    pair_s = float(lines_with("Pair    |", output)[0].split("|")[2])
    loop_s = float(re.search(r"Loop time of (\S+)", output)[1])
    displaced_s = loop_s * (1 - float(re.search(r"(\S+)% CPU use", output)[1]) / 100)
    if displaced_s > 0.1 * pair_s:
        warnings.warn(f"the machine is busy, which loosens this check by {displaced_s:.1f} s")
    measured_s = run.total_s("LAMMPS_NS::PairLJCut::compute") / 2
    assert 0.9 * (pair_s - displaced_s) <= measured_s <= 1.1 * pair_s


def test_hpcc_passes_its_own_checks(work):
    require("hpcc", "hpcc")
    settings = read_example(HPCC_INPUT, "hpcc")
    for name, value in ("Ns", 300), ("Ps", 1):
        settings = re.sub(rf"(?m)^\d+(?= +{name}$)", str(value), settings)
    (work.folder / "hpccinf.txt").write_text(settings)
    run = work.profile(2, "hpcc")
    results = (work.folder / "hpccoutf.txt").read_text()
    assert "Success=1" in results and "PASSED" in results and "FAILED" not in results
    assert "MPIRandomAccess_Errors=0" in results
    run.assert_whole(2)


def test_quantum_espresso_finds_the_same_energy(work):
    if not shutil.which("pw.x") or not PSEUDOPOTENTIAL.exists():
        skip_for_lack_of("quantum-espresso and quantum-espresso-data, which are optional")
    (work.folder / "si.in").write_text(SILICON)
    plain = work.launch(4, "pw.x", "-npool", 2, "-in", "si.in")
    run = work.profile(4, "pw.x", "-npool", 2, "-in", "si.in")
    energy = lines_with("!    total energy", run.launch.stdout)
    assert energy and energy == lines_with("!    total energy", plain.stdout)
    assert "JOB DONE" in run.launch.stdout
    run.assert_whole(4, messages=sum(run.column("messages", "messages")))
    assert run.calls()["MPI_Allreduce"][0] > 100
