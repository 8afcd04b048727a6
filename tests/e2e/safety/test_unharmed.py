"""A program behaves under hprof-run as it does without, whatever happens to the recorder."""

import os
import re
import shutil
import signal

import h5py
import pytest
from pytest import approx

from support.failures import NEW_PROCESS_IDS, Recorder, flood, started, with_private_mounts
from support.hprof import BUILD, HPROF_RUN, Run, warnings_of
from support.machine import require_root
from support.mpi import MPICH, OPENMPI
from support.programs import LIBRARY, build, exported_names, source_file
from support.shell import after_shell, execute, finish, lines_with, only_line, require

# The scenarios of unharmed.c, with their exit status and the CPU seconds that they spend in `work`.
SCENARIOS = {
    "errno": (0, 0.2),
    "descriptors": (0, 0.2),
    "closes_descriptors": (0, 0.2),
    "takes_descriptor_3": (0, 0.1),
    "key_destructor": (0, 0.1),
    "children": (0, 0.1),
    "dispositions": (0, 0.1),
    "own_sigsegv": (0, 0.1),
    "own_sigprof": (0, 0.1),
    "own_sigurg": (0, 0.1),
    "own_sigterm": (7, 0.1),
    "awaits_sigurg": (0, 0.1),
    "blocks_everything": (0, 0.2),
    "sleeps": (0, 0.1),
    "exits_in_a_thread": (9, 0.1),
    "outlives_main_thread": (0, 0.1),
    "cancels_a_thread": (0, 0.1),
    "execs": (0, 0.2),
    "large_handler": (0, 0.1),
    "vfork_resets_handlers": (0, 0.1),
    "c11_thread": (0, 0.1),
}
MORE_THAN_A_RING = 200_000  # calls


@pytest.mark.parametrize("rate", [200, 5000], ids=["default", "fast"])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_program_sees_no_difference_and_is_still_sampled(work, scenario, rate):
    status, seconds = SCENARIOS[scenario]
    command, expectations = (build("unharmed.c"), scenario), {"status": status, "timeout": 30}
    plain = work.execute(*command, **expectations)
    run = work.profile_serial("--sample-rate", rate, *command, **expectations)
    assert run.launch.stdout == plain.stdout
    assert run.launch.stderr.splitlines() == lines_with("hprof-run: ", run.launch.stderr)
    assert run.row("ranks")["ended"] == f"exit {status}"
    # Each interval of 0.1 s may gain or lose a sample, and a tick, at either end.
    assert run.total_s("work") == approx(seconds, rel=0.3)


def test_inherited_signal_state_and_closed_descriptors_stay_so(work):
    odd = "exec env --ignore-signal=INT,URG --block-signal=TERM,URG"
    script = work.script("odd.sh", f'{odd} "$@" <&- 2>&- 7</dev/null')
    for scenario in "dispositions", "descriptors":
        command = build("unharmed.c"), scenario
        assert (
            work.execute(script, HPROF_RUN, *command).stdout
            == work.execute(script, *command).stdout
        )
    assert [run.summary["complete"] for run in work.runs()] == [True, True]


def test_children_make_no_ranks_and_leave_the_parents_data_whole(work, mpi):
    run = work.profile(2, build("child_processes.c", mpi), mpi=mpi, timeout=60)
    assert run.launch.stdout == 2 * "child\n"
    run.assert_whole(2, messages=0)
    assert run.calls() == {"MPI_Barrier": (20, 0, 0)}
    assert run.column("ranks", "ended") == ["exit 0", "exit 0"]
    assert "in_child" not in run.column("flat", "name")
    assert float(re.search(r"other.* used ([\d.]+) s", run.said)[1]) == approx(0.4, abs=0.1)


def test_fork_does_not_stall_a_thread_that_is_sampled_inside_malloc(work):
    command = "--sample-rate", "10kHz", build("forks_in_malloc.c")
    assert int(work.execute(HPROF_RUN, *command, timeout=60).stdout) < 1000


def test_library_loaded_where_another_was_keeps_its_own_time_and_names(work):
    first, second = (
        build("plugin.c", None, *LIBRARY, f"-DNAME=in_{name}", f"-DFRAME={size}", name=name)
        for name, size in (("first", 8), ("second", 800))
    )
    run = work.profile_serial(build("reload.c"), first, 0.1, second, 0.4, first, 0.1)
    assert len(set(run.launch.stdout.split())) == 1, "they must be loaded at one address"
    for name, seconds in ("first", 0.2), ("second", 0.4):
        assert run.row("flat", name=f"in_{name}")["module"].endswith(name)
        node = run.row("tree", path=f"main;enter_plugin;in_{name}")
        assert node["total_s"] == approx(seconds, abs=0.04)


def test_library_may_be_unloaded_while_it_is_sampled(work):
    plugin = build("plugin.c", None, *LIBRARY, "-Wl,-z,separate-code")
    run = work.profile_serial("--sample-rate", "10kHz", build("vanishing.c"), plugin)
    assert run.total_s("in_plugin") > 0


def test_program_may_use_parallel_hdf5(work):
    require("h5pcc.openmpi", "libhdf5-openmpi-dev")
    shown = execute(["h5pcc.openmpi", "-shlib", "-show"]).stdout.split()
    flags = [word for word in shown if word.startswith(("-I", "-L", "-lhdf5"))]
    run = work.profile(3, build("parallel_hdf5.c", OPENMPI, *flags))
    run.assert_whole(3, messages=0)
    assert run.row("io", file="shared.h5")["ranks"] == "0-2"
    with h5py.File(work.folder / "shared.h5") as file:
        assert list(file["ranks"]) == [0, 1, 2]


def test_program_may_shut_down_its_own_hdf5(work):
    run = work.profile(2, OPENMPI.python, source_file("own_hdf5.py"))
    run.assert_whole(2, messages=0)
    assert run.calls()["MPI_Barrier"] == (4, 0, 0)
    for rank in 0, 1:
        with h5py.File(work.folder / f"own-{rank}.h5") as file:
            assert list(file["squares"]) == [n * n for n in range(1000)]


def test_no_library_of_hprofs_tools_enters_the_program(work):
    maps = work.execute(HPROF_RUN, "cat", "/proc/self/maps").stdout
    assert "libhprof.so" in maps and not re.search(r"lib(hdf5|mpi|dw|elf|deflate)", maps)


def test_preload_exports_only_what_it_intercepts():
    libc = execute(["gcc", "-print-file-name=libc.so.6"]).stdout.strip()
    names = exported_names(BUILD / "lib/hprof/libhprof.so")
    assert {"MPI_Send", "PMPI_Send", "pthread_create"} <= names
    # CUDA and NVTX enter through the InitializeInjection functions.
    others = "P?MPIX?_|InitializeInjection|cuptiActivityRegisterCallbacks$|cuptiSubscribe"
    others += "|__gmon_start__$|GOMP_|ompt_start_tool$"
    others += "|__isoc23_fscanf$"  # glibc's from 2.38
    others += "|ompi_errhandler_create$"  # which Open MPI's Fortran bindings call directly
    assert {name for name in names if not re.match(others, name)} - exported_names(libc) == set()


def test_program_goes_on_when_the_recorder_is_killed(work):
    command = flood(waits=1, queries=MORE_THAN_A_RING, threads=10, computes=1)
    with started(work, HPROF_RUN, *command) as process, Recorder(work) as recorder:
        recorder.send(signal.SIGKILL)
        recorder.await_end()
        launch = finish(process)
    assert launch.stdout == "1\ndone\n"
    assert len(lines_with("lost its recorder", launch.stderr)) == 1
    assert work.only_run().summary["complete"] is False


@pytest.mark.parametrize("victims", [[2], [0, 1, 2]], ids=["one", "all"])
def test_job_says_once_that_recorders_have_died(work, victims):
    script = work.script("rank.sh", "until [[ -e go ]]; do sleep 0.05; done")
    with started(work, *OPENMPI.launcher(), "-n", 3, HPROF_RUN, "--trace=none", script) as process:
        for rank in victims:
            with Recorder(work, rank) as recorder:
                recorder.send(signal.SIGKILL)
                recorder.await_end()
        (work.folder / "go").touch()
        assert len(lines_with("lost its recorder", finish(process).stderr)) == 1


def test_no_warning_is_written_to_a_file_that_has_taken_the_place_of_standard_error(work):
    script = work.script("reuses.sh", "sleep 0.01; exec 2>results; echo 1; read -r; echo 42 >&2")
    with started(work, HPROF_RUN, script) as process, Recorder(work) as recorder:
        assert process.stdout.readline() == "1\n"
        recorder.send(signal.SIGKILL)
        recorder.await_end()
        finish(process, stdin="\n")
    assert (work.folder / "results").read_text() == "42\n"


def test_program_goes_on_while_the_recorder_is_stopped_and_the_loss_is_counted(work):
    command = flood(waits=1, queries=MORE_THAN_A_RING, waits_=2, idles=5)
    with started(work, HPROF_RUN, *command) as process, Recorder(work) as recorder:
        assert process.stdout.readline() == "1\n"
        recorder.send(signal.SIGSTOP)
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "2\n"
        recorder.send(signal.SIGCONT)
        run = work.only_run(finish(process))
    kept, lost = run.calls()["MPI_Type_size"][0], run.summary["events_lost"]
    assert 0 < kept < MORE_THAN_A_RING <= kept + lost
    assert "lost" in run.merge.stdout + run.said


def test_program_exits_while_the_recorder_is_stopped_and_nothing_is_lost(work):
    command = flood(waits=1, queries=100)
    with started(work, HPROF_RUN, *command) as process, Recorder(work) as recorder:
        recorder.send(signal.SIGSTOP)
        assert finish(process, timeout=60).stdout == "1\ndone\n"
        recorder.send(signal.SIGCONT)
        recorder.await_end()
    run = work.only_run()
    assert run.calls() == {"MPI_Type_size": (100, 0, 0)}
    assert run.row("ranks")["ended"] == "exit 0"


def test_static_program_runs_unprofiled_with_one_line_for_the_job(work):
    launch = work.launch(2, HPROF_RUN, build("unharmed.c", None, "-static"), "own_sigurg")
    assert "linked statically" in only_line(launch.stderr)
    assert work.run_folders() == []


def test_setuid_program_runs_unprofiled_with_one_line(work):
    require_root("to make a program that belongs to another user")
    program = shutil.copy(build("unharmed.c"), work.folder)
    shutil.chown(program, "nobody")
    os.chmod(program, 0o4755)
    launch = work.execute(HPROF_RUN, program, "own_sigterm", status=7)
    assert "setuid" in only_line(launch.stderr)
    assert work.run_folders() == []


def under_limit(work, limit):
    command = HPROF_RUN, build("unharmed.c"), "own_sigterm"
    return work.execute(*after_shell(f"ulimit {limit}"), *command, status=7)


@pytest.mark.parametrize("limit", ["-n 12", "-s 128"])
def test_program_is_recorded_under_a_tight_limit(work, limit):
    assert work.only_run(under_limit(work, limit)).total_s("work") == approx(0.1, rel=0.3)


def test_program_runs_unrecorded_under_a_limit_on_file_size_and_is_told(work):
    (warning,) = warnings_of(under_limit(work, "-f 100"))
    assert "unrecorded" in warning and "ulimit" in warning


def test_rings_have_no_name_and_sigkill_leaves_nothing_behind(work):
    script = """
        mkdir temporary
        export TMPDIR=$PWD/temporary
        mount -t tmpfs none /dev/shm
        hprof-run -o run sleep 60 &
        until [[ -s run/ranks/rank-000000.h5 ]] && grep ' rw-s ' /proc/$!/maps; do sleep 0.02; done
        kill -KILL $! "$(pgrep --parent $$ --exact hprof-recorder)"
        wait
        find /dev/shm temporary -mindepth 1 >left
        tail -n +2 /proc/sysvipc/shm >>left"""
    launch = with_private_mounts(work, script, namespaces=[*NEW_PROCESS_IDS, "--ipc"])
    shared = launch.stdout.splitlines()
    assert shared and all(" /memfd:" in line for line in shared), shared
    assert (work.folder / "left").read_text() == ""


def as_process_1(work, *command, **expectations):
    """The recorder is killed the moment that the program ends, as in a container."""
    script = 'mount -t tmpfs -o size=64m none /dev/shm\n(($$ == 1))\nexec hprof-run -o run "$@"'
    launch = with_private_mounts(work, script, *command, namespaces=NEW_PROCESS_IDS, **expectations)
    return Run(work.folder / "run", launch)


def test_process_1_of_a_container_is_recorded_whole(work):
    run = as_process_1(work, *flood(queries=MORE_THAN_A_RING, threads=100))
    run.assert_whole(1, messages=0)
    assert run.calls() == {"MPI_Type_size": (MORE_THAN_A_RING + 100, 0, 0)}


def test_process_1_has_no_child_that_it_did_not_make(work):
    assert as_process_1(work, build("unharmed.c"), "children").summary["complete"] is True


def test_process_1_is_still_spared_the_signals_that_it_does_not_catch(work):
    run = as_process_1(work, "sh", "-c", "kill -TERM 1; kill -SEGV 1; exit 4", status=4)
    assert run.row("ranks")["ended"] == "exit 4"


@pytest.mark.parametrize("how", ["crash", "overflow"])
def test_crash_of_process_1_loses_nothing(work, how):
    run = as_process_1(work, build("endings.c", MPICH), how, 77, status=-signal.SIGSEGV)
    assert run.calls() == {"MPI_Barrier": (77, 0, 0)}
    assert run.row("ranks")["ended"] == "signal 11 (SIGSEGV)"
