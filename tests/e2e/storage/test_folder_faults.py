"""No error of the run's folder changes a job's output or status, or gives a false clock bound.

A mock lists the calls that a clean job makes on the folder, and then makes each of them fail. By
default every call meets one fault, chosen by the seed. ALL_FAULTS=1 makes every call meet every
fault, and STRESS_RUNS=N adds N jobs with random ones.
"""

import errno
import os
import platform
import random
import shlex
from collections import Counter
from dataclasses import dataclass, replace

import pytest

from support.hprof import HPROF_MERGE, Run, Workspace
from support.machine import EXPECTED_SKIP
from support.mpi import OPENMPI
from support.programs import LIBRARY, build
from support.shell import execute
from support.testbed import cluster

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64", reason=f"{EXPECTED_SKIP}x86-64, which the mock is written for"
)

OFFSETS_S = {"node0": 700, "node1": 0, "node2": 90_000}
RANKS = 6
LAYOUT = f"-N 3 --slots 2 --offsets {','.join(map(str, OFFSETS_S.values()))}"
OUTPUT = sorted(
    [f"rank {rank} received {300 + 3 * ((rank - 1) % RANKS)}" for rank in range(RANKS)]
    + [f"rank {rank} exited with {10 + rank}" for rank in range(RANKS)]
)
ERRORS = "EIO ESTALE ENOSPC EDQUOT EACCES EROFS EINTR ENOENT".split()
CREATING = "mkdir", "+create", "link"
# These hold up the program's start or exit until hprof gives up, so the quick test has none.
ENDLESS = "always stall 1000000", f"always error {errno.EINTR}"
# Modules are saved when a stack holds them, and beyond the first eight into an archive.
LIBRARIES = 8
TRIES = 4  # jobs in which a fault may miss its call


@dataclass(frozen=True)
class Fault:
    call: str
    effect: str
    nth: int

    def __str__(self):
        return f"{self.nth} {self.effect} {self.call}"


def effects_on(call):
    kinds = [f"error {getattr(errno, name)}" for name in ERRORS] + [f"late {errno.EIO}"]
    if any(word in call.split()[1] for word in CREATING):
        kinds.append(f"late {errno.EEXIST}")  # as when NFS repeats a request
    effects = [f"{how_long} {kind}" for kind in kinds for how_long in ("once", "always")]
    return [*effects, "once stall 700", ENDLESS[0]]


class Job:
    """One launch. `faults` has a list for each MPI rank, or None for one without hprof."""

    def __init__(self, folder, faults, chance):
        self.work, self.folder = Workspace(folder), folder / "run"
        numbers = chance.sample(range(RANKS), RANKS)  # the launcher's, by MPI rank
        libraries = [
            build("sleeps_when_loaded.c", None, *LIBRARY, f"-DNUMBER={n}") for n in range(LIBRARIES)
        ]
        cases = ""
        for rank, own in enumerate(faults):
            mock = build("faulty_folder.c"), self.folder, folder / f"log{rank}", *(own or []), "--"
            prefix = [] if own is None else [*mock, "hprof-run", "-o", self.folder]
            command = shlex.join(map(str, [*prefix, build("wildcards.c", OPENMPI), *libraries]))
            cases += f"{rank}) OMPI_COMM_WORLD_RANK={numbers[rank]} {command} ;;\n"
        script = self.work.script(
            "rank.sh",
            f'set +e\ncase $PMIX_RANK in\n{cases}esac\necho "rank $PMIX_RANK exited with $?"',
        )
        self.launch = cluster(self.work, LAYOUT, "-n", RANKS, script, status=None)
        self.logs = [log.read_text().splitlines() for log in sorted(folder.glob("log?"))]
        self.met = {line[6:] for log in self.logs for line in log if line.startswith("fault ")}
        self.description = f"{folder}: {sorted(self.met)}\n{self.launch.stderr}"

    def check(self):
        assert sorted(self.launch.stdout.splitlines()) == OUTPUT, self.description
        assert self.launch.returncode == 0, self.description
        for folder in self.work.run_folders():
            merge = execute([HPROF_MERGE, folder], status=None)
            if merge.returncode:  # which is right only if nothing was recorded
                assert "no usable rank file" in merge.stderr or "no rank files" in merge.stderr
            else:
                self.check_clocks(Run(folder))

    def check_clocks(self, run):
        rows = run.rows("clocks")
        reference_s = OFFSETS_S[run.row("clocks", method="reference")["host"]]
        for row in rows:
            truth_ns = (OFFSETS_S[row["host"]] - reference_s) * 10**9
            if row["error_ns"] is not None:
                assert abs(row["offset_ns"] - truth_ns) <= row["error_ns"], (row, self.description)
            if row["method"] not in ("reference", "ping-pong"):
                assert "not synchronised" in run.said, (row, self.description)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("clean"), [[]] * RANKS, random.Random(0))


@pytest.fixture(scope="module")
def calls(clean):
    """{call: how often each rank made it}"""
    counts = [Counter(line[5:] for line in log) for log in clean.logs]
    return {call: [count[call] for count in counts] for call in sorted(set().union(*counts))}


def draw_fault(call, effect, calls, chance):
    """Half are on the first such call. The rest are on one that surely comes."""
    fewest = min(count for count in calls[call] if count)
    return Fault(call, effect, chance.choice([1, chance.randint(1, (fewest + 1) // 2)]))


def test_job_without_faults_is_recorded_whole_with_permuted_ranks(clean, calls):
    clean.check()
    run = Run(clean.folder)
    run.assert_whole(RANKS, messages=3 * RANKS)
    hosts = {row["host"]: row["ranks"] for row in run.rows("clocks")}
    assert hosts == {"node0": "0-1", "node1": "2-3", "node2": "4-5"}
    assert run.column("clocks", "method") == ["reference", "ping-pong", "ping-pong"]
    assert {"hprof-run", "hprof-recorder"} <= {call.split()[0] for call in calls}
    assert "hprof-recorder write /.clock-sync" in calls
    assert "hprof-recorder openat+create /modules/more-user.a" in calls  # the libraries are private


def assign(pending, misses, calls, chance):
    """Take the faults of one job from `pending`, and return them by rank."""
    faults = [[] for _ in range(RANKS)]
    if misses[pending[-1]] >= TRIES // 2:  # the other faults may have kept it from its call
        return [[pending.pop()]] * RANKS
    if chance.random() < 0.25:
        faults[chance.randrange(RANKS)] = None
    present = [own for own in faults if own is not None]
    for own in chance.sample(present, len(present))[: len(pending)]:
        fault = pending.pop()
        # Which rank does a thing for its node or the run is not known in advance.
        for each in present if not all(calls[fault.call]) or chance.random() < 0.1 else [own]:
            each.append(fault)
    return faults


def test_job_survives_a_fault_in_every_call(calls, tmp_path_factory):
    chance = random.Random(int(os.getenv("FAULT_SEED", 1)))
    pending = []
    for call in calls:
        effects = effects_on(call)
        if not os.getenv("ALL_FAULTS"):
            effects = [chance.choice([effect for effect in effects if effect not in ENDLESS])]
        pending += [draw_fault(call, effect, calls, chance) for effect in effects]
    chance.shuffle(pending)
    pending.sort(key=lambda fault: fault.effect not in ENDLESS)  # so that they wait together
    misses, met, jobs = Counter(), set(), 0
    while pending:
        faults = assign(pending, misses, calls, chance)
        job = Job(tmp_path_factory.mktemp("faults"), faults, chance)
        job.check()
        jobs += 1
        for fault in sorted({fault for own in faults for fault in own or []}, key=str):
            again = replace(fault, nth=1)
            if str(fault) in job.met:
                met.add(again)
            elif misses[again] < TRIES:
                misses[again] += 1
                pending.insert(0, again)
    print(f"{len(calls)} calls met {len(met)} faults in {jobs} jobs")
    # A race in the clean job may have led to a call that does not come again.
    unmet = set(calls) - {fault.call for fault in met}
    assert len(unmet) <= 2, unmet


@pytest.mark.parametrize("seed", range(int(os.getenv("STRESS_RUNS", 1))))
def test_job_with_random_faults_ends_with_its_own_output(calls, tmp_path, seed):
    chance = random.Random(seed)
    pending = []
    for call in chance.choices(list(calls), k=RANKS):
        effect = chance.choice([effect for effect in effects_on(call) if effect not in ENDLESS])
        pending.append(draw_fault(call, effect, calls, chance))
    Job(tmp_path, assign(pending, Counter(), calls, chance), chance).check()
