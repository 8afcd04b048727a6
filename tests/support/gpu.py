"""Programs for the CUDA mock of tests/mocks/cuda, and the GPU rows of their rank files."""

import functools
import os
import re
import shutil
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from pathlib import Path

import h5py

from .hprof import BUILD, cmake_setting, rank_file, read_metadata, string_at
from .machine import skip_without_conda
from .mpi import OPENMPI
from .programs import build, source_file
from .shell import execute

CUDA_MOCK = BUILD / "tests/mocks/cuda"
NONE = 0xFFFFFFFF

# As in docs/reference/file-format.md.
Kind = IntEnum("Kind", "KERNEL COPY MEMSET SYNC MIGRATION FAULT ALLOCATE FREE LOST")
Direction = IntEnum("Direction", "TO_DEVICE TO_HOST WITHIN_DEVICE BETWEEN_DEVICES WITHIN_HOST")
Flag = IntFlag("Flag", "PAGEABLE PINNED MANAGED ASYNC UNTIMED SHIFTED CUT_OFF DISTURBED")


@dataclass
class Toolkit:
    real_cupti: Path
    include_flags: list


def toolkit():
    """The CUDA toolkit that the mock was built with. Skips the test if there is none."""
    if not (CUDA_MOCK / "toolkit.txt").exists():
        skip_without_conda("CUPTI")
    library, *folders = (CUDA_MOCK / "toolkit.txt").read_text().splitlines()
    return Toolkit(Path(library), [f"-I{folder}" for folder in folders])


def cupti_version():
    """Of the toolkit's headers: 130100 is 13.1, and releases before 13 have numbers under 100."""
    toolkit()
    header = Path(cmake_setting("CUPTI_INCLUDE_DIR"), "cupti_version.h").read_text()
    return int(re.search(r"#define CUPTI_API_VERSION (\d+)", header)[1])


def has_nvtx():
    folder = cmake_setting("CUDA_INCLUDE_DIR")
    return bool(folder) and Path(folder, "nvtx3/nvToolsExtPayload.h").exists()


def require_nvtx():
    if not has_nvtx():
        skip_without_conda("NVTX 3.1 or later")


def nvtx_flags():
    """The compiler's flags for NVTX, or none if the toolkit lacks it."""
    return (f"-I{cmake_setting('CUDA_INCLUDE_DIR')}", "-ldl") if has_nvtx() else ()


def nvcc():
    home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    found = shutil.which("nvcc", path=f"{home}/bin:{os.environ['PATH']}")
    if not found:
        skip_without_conda("nvcc")
    return found


def require_gpu_metrics():
    if not mock_file("wrong_order").exists():
        skip_without_conda("CUPTI 12.6 or later")


@functools.cache
def bounds_cubin():
    """gpu_bounds.cu, compiled for an H100 with line information, and what ptxas said."""
    cubin = CUDA_MOCK / f"gpu_bounds-{os.environ.get('PYTEST_XDIST_WORKER', 'main')}.cubin"
    source = source_file("gpu_bounds.cu")
    options = "-cubin", "-arch=sm_90", "-lineinfo", "-Xptxas=-v"
    return cubin, execute([nvcc(), *options, "-o", cubin, source]).stderr


def mock_file(name):
    toolkit()
    return CUDA_MOCK / name


@functools.cache
def gpu_program(source="gpu.c"):
    # DT_RPATH, so that a real toolkit on LD_LIBRARY_PATH does not take the mock's place.
    linking = f"-L{CUDA_MOCK}", f"-Wl,--disable-new-dtags,-rpath,{CUDA_MOCK}", "-lcudart", "-lcupti"
    return build(source, OPENMPI, *toolkit().include_flags, *linking)


def mock_faults(**settings):
    """The environment that makes the mock misbehave; mock.h lists the ways."""
    return {f"MOCK_{name.upper()}": value for name, value in settings.items()}


class RankFile:
    """What one rank recorded, before any merge."""

    def __init__(self, run, rank=0):
        with h5py.File(rank_file(run.folder, rank), "r", swmr=True) as file:
            self._strings = file["strings"][:].tobytes()
            self.events, self.devices = file["gpu_events"][:], file["devices"][:]
            self.metadata = read_metadata(file)

    def text(self, start):
        return string_at(self._strings, start)

    def of(self, kind):
        return self.events[self.events["kind"] == kind]

    def values(self, kind, *columns):
        return sorted(tuple(row[name].tolist() for name in columns) for row in self.of(kind))

    def count(self, kind, flag):
        return int((self.of(kind)["flags"] & flag != 0).sum())

    @property
    def lost(self):
        return int(self.of(Kind.LOST)["bytes"].sum())

    def assert_follows_launches(self):
        """Every kernel and copy has its launch, and none that is timed begins before it."""
        for rows in self.of(Kind.KERNEL), self.of(Kind.COPY):
            assert (rows["launched"] > 0).all(), f"{(rows['launched'] == 0).sum()} have no launch"
            timed = rows[rows["flags"] & Flag.UNTIMED == 0]
            assert (timed["begin"] >= timed["launched"]).all()


def totals(run, view, column="calls", ranks=None):
    """{name: the sum of `column`}, with a kernel's name cut before its parameters."""
    found = {}
    for row in run.rows(view, ranks):
        name = row["name"].split("(")[0]
        found[name] = found.get(name, 0) + row[column]
    return found


def launch_paths(run, ranks=None):
    """{the call path from main, as a tuple: its calls}. C++ names are cut before parameters."""
    found = {}
    for row in run.rows("tree", ranks):
        names = [name.split("(")[0] for name in row["path"].split(";")]
        if "main" in names and row["calls"]:
            path = tuple(names[names.index("main") :])
            found[path] = found.get(path, 0) + row["calls"]
    return found
