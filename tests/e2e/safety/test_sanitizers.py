"""Programs that are built with a sanitizer run, are recorded whole, and still get its reports."""

import os

import pytest
from pytest import approx

from support.failures import profile_to_the_end
from support.hprof import HPROF_RUN
from support.mpi import MPICH
from support.programs import source_file
from support.shell import execute, require

BUILDS = {
    "clang-thread": ("clang", "-fsanitize=thread"),
    "clang-address": ("clang", "-fsanitize=address,undefined"),
    "clang-memory": ("clang", "-fsanitize=memory", "-DHAS_MSAN"),
    "gcc-thread": ("gcc", "-fsanitize=thread"),
    "gcc-thread-static": ("gcc", "-fsanitize=thread", "-static-libtsan"),
    "gcc-address": ("gcc", "-fsanitize=address,undefined"),
    "gcc-address-static": ("gcc", "-fsanitize=address", "-static-libasan"),
    "gcc-leak": ("gcc", "-fsanitize=leak"),
}
SEEDS = int(os.getenv("STRESS_RUNS", len(BUILDS)))
THREADS, MESSAGES = 12, 600
# Even without hprof, UCX's hooks crash under sanitizers, and hwloc's plug-ins leak.
ENV = {
    "UCX_MEM_EVENTS": "no",
    "UCX_HANDLE_ERRORS": "none",
    "UCX_TLS": "self",
    "HWLOC_PLUGINS_PATH": "/nonexistent",
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sanitized")

    def compiled(name):
        compiler, *flags = BUILDS[name]
        require(compiler, compiler)
        if not (folder / name).exists():
            options = "-O1", "-g", "-pthread", "-D_GNU_SOURCE", f"-cc={compiler}", *flags
            execute(
                [MPICH.command("mpicc"), *options, "-o", folder / name, source_file("sanitized.c")]
            )
        return folder / name

    return compiled


@pytest.mark.parametrize("seed", range(SEEDS))
def test_sanitized_program_draws_no_report_and_is_recorded_whole(work, program, seed):
    name = list(BUILDS)[seed % len(BUILDS)]
    rate = "2kHz" if seed // len(BUILDS) % 2 else "250"
    run = work.profile_serial("--sample-rate", rate, program(name), seed, env=ENV)
    assert run.launch.stdout == "ok\n" and "Sanitizer" not in run.launch.stderr
    run.assert_whole(1, messages=MESSAGES)
    # Constructors of libraries take a few locks too.
    assert 0 <= run.row("osrt", name="pthread_mutex_lock")["calls"] - MESSAGES < 20
    assert run.total_s("work") == approx(0.02 * THREADS, rel=0.35)


@pytest.mark.parametrize(
    "name, finding",
    [
        ("clang-thread", "data race"),
        ("gcc-thread", "data race"),
        ("clang-address", "detected memory leaks"),
        ("gcc-address", "detected memory leaks"),
    ],
)
def test_sanitizer_still_finds_a_fault_and_sets_the_status(work, program, name, finding):
    command = program(name), 0, "fault"
    plain = work.execute(*command, env=ENV, status=None)
    assert plain.returncode != 0 and finding in plain.stderr
    launch = work.execute(HPROF_RUN, *command, env=ENV, status=plain.returncode)
    assert finding in launch.stderr
    # A sanitizer ends the process with a raw system call, so that does not wait for the recorder.
    assert profile_to_the_end(work, launch).calls()["MPI_Sendrecv"][0] == MESSAGES
