"""hprof-run's options for GPU metrics, with NVIDIA's real host library and no GPU."""

import re

import pytest

from support.gpu import CUDA_MOCK, mock_file, require_gpu_metrics
from support.hprof import HPROF_RUN
from support.programs import LIBRARY, build
from support.shell import execute, only_line


def listing(*options, status=0, cupti=""):
    require_gpu_metrics()
    return execute([HPROF_RUN, *options], status=status, env={"HPROF_CUPTI": cupti})


def sets_of(chip):
    """{set: (its passes, its metrics, those left out)}"""
    found = {}
    for part in listing(f"--list-gpu-metrics={chip}").stdout.split("\n\n"):
        if head := re.match(r"(\w+) on \w+: (\d+) metrics in (\d+) pass", part):
            names = re.findall(r"^  (\w+__\S+)", part, re.M)
            assert len(set(names)) == int(head[2])
            found[head[1]] = int(head[3]), names, re.findall(r"on this chip: (\S+)", part)
    return found


@pytest.mark.parametrize("chip, stall_reasons", [("GH100", 19), ("GA100", 18)])
def test_every_set_is_valid_and_has_its_passes(chip, stall_reasons):
    sets = sets_of(chip)
    assert {name: dropped for name, (_, _, dropped) in sets.items()} == dict.fromkeys(
        ("basic", "full", "device"), []
    )
    for name in "basic", "device":
        assert (sets[name][0], len(sets[name][1])) == (1, 9)
    passes, names, _ = sets["full"]
    assert 5 < passes < 25, "added one by one, they would take a pass each"
    assert set(sets["basic"][1]) < set(names)
    assert sum("issue_stalled" in name for name in names) == stall_reasons


def test_sets_drop_what_a_chip_lacks_or_cannot_fit_in_one_pass():
    sets = sets_of("l40s")
    assert sets["device"][2] == ["nvlrx__bytes.sum", "nvltx__bytes.sum"]
    passes, names, dropped = sets["basic"]
    assert (passes, len(names)) == (1, 8) and "tensor" in dropped[0]


def test_a_list_is_completed_and_counted():
    chosen = "DRAM__bytes, sm__throughput lts__t_sector_hit_rate.pct"
    lines = listing("--list-gpu-metrics", "h100", "--gpu-metrics", chosen).stdout.splitlines()
    assert re.fullmatch(r"The list on GH100: 4 metrics in \d+ passes", lines[0])
    assert [line.split()[0] for line in lines[2:]] == [
        "dram__bytes.sum",
        "sm__throughput.avg.pct_of_peak_sustained_elapsed",
        "lts__t_sector_hit_rate.pct",
    ]


def test_a_word_finds_metrics_with_their_descriptions():
    found = listing("--list-gpu-metrics=GH100:dram__bytes", cupti=mock_file("libcupti.so")).stdout
    assert re.search("^dram__bytes_read\n .*bytes read", found, re.M)


def test_units_follow_the_suffix_whatever_the_release():
    """The mock refuses base names as 12.x does, and gives their units as 13.1 does."""
    units = {"sum": "byte", "sum.per_second": "byte/second", "sum.peak_sustained": "byte/cycle"}
    units["avg.pct_of_peak_sustained_elapsed"] = "percent"
    chosen = ",".join(f"dram__bytes.{suffix}" for suffix in units)
    text = listing(
        "--list-gpu-metrics=GH100", "--gpu-metrics", chosen, cupti=mock_file("libcupti.so")
    ).stdout
    assert dict(re.findall(r"dram__bytes\.(\S+) +(\S+)", text)) == units


def test_a_libcupti_that_crashes_without_a_driver_is_reported():
    require_gpu_metrics()
    linking = (
        f"-L{CUDA_MOCK}",
        f"-Wl,--no-as-needed,--disable-new-dtags,-rpath,{CUDA_MOCK}",
        "-lcupti",
    )
    library = build("old_cuda.c", None, *LIBRARY, *linking)
    result = listing("--list-gpu-metrics=GH100", cupti=library, status=1)
    assert "libcupti crashed" in only_line(result.stderr)


@pytest.mark.parametrize(
    "options, words",
    [
        ("--list-gpu-metrics=GH100 --gpu-metrics dram__byts.sum", "nearest are dram__bytes,"),
        ("--list-gpu-metrics=GH100 --gpu-metrics basic,dram__bytes.summ", "are dram__bytes.sum,"),
        ("--list-gpu-metrics=GH100 --gpu-metrics launch__grid_size", "gpu-occupancy"),
        ("--list-gpu-metrics=GH100 --gpu-metrics nvlrx__bytes,sm__throughput", "NVLink"),
        ("--list-gpu-metrics=GX999", "GH100"),
        ("--list-gpu-metrics=GH100:nonesuch", "no metric"),
        ("--gpu-metrics ful true", "did you mean full"),
        ("--gpu-metrics occupancy true", "--list-gpu-metrics"),
        ("--gpu-metrics pc,basic true", "a run for each"),
        ("--gpu-kernels triad true", "with --gpu-metrics"),
        ("--gpu-metrics basic --trace mpi true", "add cuda"),
    ],
)
def test_mistakes_are_refused_in_one_line(options, words):
    result = listing(*options.split(), status=2)
    assert words in only_line(result.stderr) and result.stdout == ""


def test_the_help_says_that_no_gpu_has_run_it():
    assert "real GPU" in execute([HPROF_RUN, "--help"]).stdout
