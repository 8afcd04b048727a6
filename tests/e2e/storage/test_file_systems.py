"""Disks that fill, mounts without locks or write access, and awkward names."""

import os
import shutil

import pytest

from support import ring
from support.failures import flood, on_small_disk, with_private_mounts
from support.hprof import BUILD, HPROF_MERGE, HPROF_REPORT, HPROF_RUN, Run, warnings_of
from support.mpi import MPICH, OPENMPI
from support.programs import LIBRARY, build
from support.shell import after_shell, lines_with, require


def record_on_small_disk(work, size, *command, before=""):
    """Run the command on a file system of that size, and keep a copy of its run."""
    return on_small_disk(work, size, f'{before}\n"$@"\ncp -a run ..', *command)


def test_tracing_stops_before_the_disk_is_full_and_leaves_the_program_room(work):
    command = flood(messages=3_000_000, writes=200)
    launch = record_on_small_disk(work, "4m", HPROF_RUN, "-o", "run", *command)
    assert launch.stdout == "done\n"
    (warning,) = warnings_of(launch)
    assert "nearly full" in warning
    run = work.only_run(launch)
    assert run.calls()["MPI_Sendrecv"] == (3 * 10**6, 24 * 10**6, 24 * 10**6)
    assert run.summary["complete"] is True and "nearly full" in run.merge.stderr


def test_disk_that_the_program_fills_draws_one_warning_and_what_was_written_merges(work):
    steps = "queries", 50, "idles", 22, "writes", 0, "messages", 20_000
    command = *OPENMPI.launcher(), "-n", 2, HPROF_RUN, "-o", "run", build("flood.c", OPENMPI)
    launch = record_on_small_disk(work, "16m", *command, *steps)
    assert launch.stdout == "done\n"
    (warning,) = warnings_of(launch)
    assert "No space left on device" in warning or "nearly full" in warning
    run = work.only_run(launch)
    assert run.summary["ranks"] == 2
    assert run.calls()["MPI_Type_size"] == (100, 0, 0)
    assert run.summary["complete"] is (run.calls().get("MPI_Sendrecv", [0])[0] == 40_000)


def test_disk_that_is_full_from_the_start_draws_one_warning(work):
    fill = "head -c 1M /dev/zero >filler"
    launch = record_on_small_disk(
        work, "1m", HPROF_RUN, "-o", "run", *flood(queries=100_000), before=fill
    )
    assert launch.stdout == "done\n"
    (warning,) = warnings_of(launch)
    assert "No space left on device" in warning


def test_merge_onto_a_full_disk_fails_and_leaves_nothing(work, planted):
    script = """
        mkdir disk
        mount -t tmpfs -o size=16k none disk
        hprof-merge "$1" -o disk || echo "status $?"
        ls -A disk"""
    launch = with_private_mounts(work, script, planted.folder)
    assert launch.stdout == "status 1\n"
    (line,) = launch.stderr.splitlines()
    assert "No space left on device" in line and "-o DIR" in line


@pytest.mark.parametrize("error", [37, 38, 524])
def test_failing_file_locks_need_no_setting(work, error):
    env = {"LD_PRELOAD": build("no_locks.c", None, *LIBRARY), "LOCK_ERROR": error}
    assert work.execute("flock", "lock", "true", env=env, status=None).returncode != 0
    launch = work.execute(HPROF_RUN, "-o", "run", *flood(queries=9), env=env)
    assert warnings_of(launch) == []
    assert work.execute(HPROF_MERGE, "run", env=env).stderr == ""
    report = work.execute(HPROF_REPORT, "mpi", "run", "--format=csv", env=env)
    assert lines_with("MPI_Type_size,9,", report.stdout)


def test_read_only_run_merges_to_another_folder(work, planted):
    shutil.copytree(planted.folder, work.folder / "run", True, shutil.ignore_patterns("merged.h5"))
    script = """
        mount --bind -o ro run run
        hprof-merge run 2>refusal || echo "status $?"
        hprof-merge run -o elsewhere/deeper >/dev/null"""
    assert with_private_mounts(work, script).stdout == "status 1\n"
    assert "-o DIR" in (work.folder / "refusal").read_text()
    merged = work.folder / "elsewhere/deeper/merged.h5"
    assert work.execute(HPROF_REPORT, "flat", merged).stdout == planted.report("flat")


@pytest.mark.parametrize("name", ["two words", "a:b;c", "résumé 計算", "100%s $HOME 'q\"", "a\nb"])
def test_paths_may_have_awkward_characters(work, name):
    home = work.folder / name
    home.mkdir()
    program = shutil.copy(build("flood.c", MPICH), home / name)
    work.execute(HPROF_RUN, "-o", home / f"{name}.run", program, "queries", 7, "computes", 1)
    os.unlink(program)
    run = Run(home / f"{name}.run")
    run.assert_whole(1, messages=0)
    assert run.row("mpi-sites", name="MPI_Type_size", caller="query")["calls"] == 7
    assert run.summary["program"] == name


def test_hprof_may_be_installed_under_a_path_with_a_space(work):
    home = work.folder / "my tools"
    for part in "bin", "lib":
        shutil.copytree(BUILD / part, home / part)
    work.launch(3, home / "bin/hprof-run", build("ring.c", OPENMPI))
    ring.assert_recorded(work.only_run(), 3)


def test_locale_with_a_decimal_comma_changes_nothing(work, planted):
    require("localedef", "libc-bin")
    if not os.path.exists("/usr/share/i18n/locales/tr_TR"):
        pytest.skip("the sources of locales are not installed; they come with locales")
    # Turkish also has its own idea of which letter is the capital of i.
    work.execute("localedef", "-i", "tr_TR", "-f", "ISO-8859-9", work.folder / "tr_TR")
    env = {"LOCPATH": work.folder, "LC_ALL": "tr_TR"}
    assert work.execute("/usr/bin/printf", "%.1f", 1, env=env).stdout == "1,0"
    options = "--duration=30.5", "--max-size=0.5GIB", "--mode=PROFILE"
    run = work.profile_serial(*options, *flood(queries=7), env=env)
    assert run.calls() == {"MPI_Type_size": (7, 0, 0)}
    for form in "text", "csv", "json":
        command = HPROF_REPORT, "flat", planted.folder, "--format", form, "--from", "0.001"
        assert work.execute(*command, env=env).stdout == work.execute(*command).stdout


@pytest.mark.parametrize("umask", [0o077, 0o002], ids=oct)
def test_files_follow_the_umask(work, umask):
    prefix = after_shell(f"umask {umask:o}")
    work.execute(*prefix, HPROF_RUN, "-o", "runs/run", *flood(queries=1))
    work.execute(*prefix, HPROF_MERGE, "runs/run")
    paths = [path for path in work.folder.glob("runs/**/*") if not path.is_symlink()]
    assert {"merged.h5", "rank-000000.h5", "modules"} <= {path.name for path in paths}
    for path in paths:
        mode, wanted = path.stat().st_mode & 0o7777, (0o777 if path.is_dir() else 0o666) & ~umask
        # A module's copy may have less; see test_module_copies.py.
        assert mode & ~wanted == 0 if path.parent.name == "modules" else mode == wanted, path
