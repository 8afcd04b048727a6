"""The commands leave the program alone, keep runs apart, and explain mistakes in one line."""

import os
import re
import signal

import pytest

from support import ring
from support.hprof import HPROF_MERGE, HPROF_REPORT, HPROF_RUN, Run
from support.mpi import OPENMPI
from support.programs import LIBRARY, build
from support.shell import only_line

COMMANDS = pytest.mark.parametrize(
    "command", [HPROF_RUN, HPROF_MERGE, HPROF_REPORT], ids=lambda path: path.name
)


@COMMANDS
def test_help_and_version_name_the_command(work, command):
    for option in ("--help", "--version"):
        result = work.execute(command, option)
        assert command.name in result.stdout and result.stderr == ""


@COMMANDS
def test_unknown_option_is_refused(work, command):
    result = work.execute(command, "--frobnicate", "touch", "started", status=2)
    line = only_line(result.stderr)
    assert "--frobnicate" in line and "--help" in line
    assert result.stdout == "" and list(work.folder.iterdir()) == []


def test_misspelt_option_draws_a_suggestion(work):
    result = work.execute(HPROF_RUN, "--sample-rat=5", "true", status=2)
    assert "--sample-rate" in only_line(result.stderr)


@pytest.mark.parametrize(
    "option, value",
    [("--sample-rate", "fast"), ("--ranks", "3-1"), ("--delay", "-1"), ("--clock", "sundial")],
)
def test_bad_value_stops_before_the_program_starts(work, option, value):
    line = only_line(work.execute(HPROF_RUN, option, value, "touch", "started", status=2).stderr)
    assert option in line and value in line
    assert list(work.folder.iterdir()) == []


def test_missing_program_is_refused(work):
    result = work.execute(HPROF_RUN, "no-such-solver", status=2)
    line = only_line(result.stderr)
    assert "no-such-solver" in line and "PATH" in line
    assert list(work.folder.iterdir()) == []


def test_unwritable_folder_is_refused(work):
    # Permissions do not stop root, but nobody can make a folder in /proc.
    result = work.execute(HPROF_RUN, "-o", "/proc/run", "touch", "started", status=1)
    line = only_line(result.stderr)
    assert "/proc/run" in line and ("-o" in line or "--output" in line)
    assert list(work.folder.iterdir()) == []


@pytest.mark.parametrize(
    "command", [(HPROF_MERGE,), (HPROF_REPORT, "flat")], ids=["merge", "report"]
)
@pytest.mark.parametrize("named", [True, False], ids=["named", "current"])
def test_folder_with_no_run_is_refused(work, command, named):
    (work.folder / "empty").mkdir()
    result = work.execute(*command, *["empty"] * named, status=1)
    line = only_line(result.stderr)
    assert "hprof-run" in line and ("empty" in line or not named)
    assert result.stdout == ""


def test_mistake_is_reported_once_for_the_job(work):
    result = work.launch(4, HPROF_RUN, "--frobnicate", "true", status=2)
    assert result.stderr.count("--frobnicate") == 1, result.stderr


def test_input_output_arguments_and_status_are_the_programs_own(work):
    script = work.script("echo.sh", 'cat\nprintf "[%s]" "$@"\necho complaint >&2\nexit 7')
    run = work.profile_serial(script, "--help", "two words", "", stdin="input\n", status=7)
    assert run.launch.stdout == "input\n[--help][two words][]"
    theirs = [line for line in run.launch.stderr.splitlines() if not line.startswith("hprof")]
    assert theirs == ["complaint"]
    assert "7" in run.row("ranks")["ended"]


def test_death_by_signal_is_the_programs_own(work):
    run = work.profile_serial("sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)
    assert run.summary["complete"] is False


def test_program_without_mpi_is_a_run_of_one_rank(work):
    run = work.profile_serial(build("serial.c"), "brief")
    run.assert_whole(1, messages=0)
    assert run.folder.name.startswith("hprof-serial-")
    assert run.summary["mpi_calls"] == 0


def test_options_come_from_the_environment_unless_flags_say_otherwise(work):
    work.execute(HPROF_RUN, "true", env={"HPROF_OUTPUT": "from-variable"})
    work.execute(HPROF_RUN, "--output=from-flag", "true", env={"HPROF_OUTPUT": "ignored"})
    assert [folder.name for folder in work.run_folders()] == ["from-flag", "from-variable"]


def rank_files(folder):
    return {path.name: path.read_bytes() for path in (folder / "ranks").iterdir()}


def test_second_launch_goes_beside_the_first(work, mpi):
    program, first = build("ring.c", mpi), work.folder / "run"
    work.launch(3, HPROF_RUN, "-o", "run", program, 5, mpi=mpi)
    before = rank_files(first)
    launch = work.launch(4, HPROF_RUN, "-o", "run", program, 7, mpi=mpi)
    (second,) = set(work.run_folders()) - {first}
    assert second.name in launch.stderr
    ring.assert_recorded(Run(first), 3, steps=5)
    ring.assert_recorded(Run(second), 4, steps=7)
    assert rank_files(first) == before, "neither a launch nor a merge may change rank files"


def test_merge_defaults_to_the_newest_run(work):
    work.launch(3, HPROF_RUN, "-o", "z-older", build("ring.c", OPENMPI))
    work.launch(3, HPROF_RUN, "-o", "a-newer", build("ring.c", OPENMPI))
    work.execute(HPROF_MERGE)
    assert [path.parent.name for path in work.folder.glob("*/merged.h5")] == ["a-newer"]


def slow_merge(work, redirection):
    """Delay a merge, since a quick one has no progress worth showing. Returns its stderr."""
    slow = "env", "SLOW_START=1", f"LD_PRELOAD={build('count_inflations.c', None, *LIBRARY)}"
    result = work.execute("sh", "-c", f'exec "$@" run {redirection}', "-", *slow, HPROF_MERGE)
    return re.sub(r"inflations \d+\n", "", result.stderr)


def test_merge_shows_progress_on_a_terminal_only(work):
    work.launch(2, HPROF_RUN, "-o", "run", build("point_to_point.c", OPENMPI), "tiny_sends")
    assert slow_merge(work, "") == ""
    screen, terminal = os.openpty()
    try:
        slow_merge(work, f"2>{os.ttyname(terminal)}")
        os.write(terminal, b"end")  # so that there is something to read in any case
        shown = os.read(screen, 1 << 16)
    finally:
        os.close(screen)
        os.close(terminal)
    assert re.search(rb"\rhprof-merge: .*\d%", shown)


def test_status_checks_this_node(work):
    text = work.execute(HPROF_RUN, "--status").stdout.lower()
    for topic in ("mpi", "perf", "clock", "papi", "cuda", "output"):
        assert topic in text
    assert list(work.folder.iterdir()) == []


def test_status_names_a_problem_and_its_fix(work):
    result = work.execute(HPROF_RUN, "--status", "-o", "/proc/run", status=1)
    (line,) = (line for line in result.stdout.splitlines() if "/proc" in line)
    assert "-o" in line or "--output" in line
