"""The libFuzzer targets, briefly and from a fixed seed. scripts/fuzz.sh runs them for longer."""

from pathlib import Path

import pytest

from support.hprof import BUILD
from support.shell import ROOT, execute, require

RUNS = {"options": 20000, "block": 3000, "rank_files": 100}


def test_every_target_is_run():
    assert {path.stem for path in ROOT.glob("tests/fuzz/*.c")} == {f"fuzz_{name}" for name in RUNS}


@pytest.mark.parametrize("target", RUNS)
def test_seeded_run_finds_nothing(target):
    require("clang", "clang")
    libraries = Path(execute(["clang", "-print-runtime-dir"]).stdout.strip())
    if not list(libraries.glob("libclang_rt.fuzzer*")):
        pytest.skip("libFuzzer is not installed; it comes with libclang-rt-dev")
    settings = {"BUILD_DIR": BUILD, "FUZZ_RUNS": RUNS[target]}
    result = execute([ROOT / "scripts/fuzz.sh", 300, target], env=settings, timeout=900)
    assert f"{target}: no finding; Done {RUNS[target]} runs" in result.stdout
