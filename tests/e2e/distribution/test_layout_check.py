"""scripts/check_layout.py, which the lint runs, finds each fault planted in a small tree."""

import subprocess
import sys

import pytest

from support.shell import ROOT

SOUND_TREE = {
    "runtime/base/map.h": "struct hp_map {\n    int size;\n};\nint hp_map_size(void);\n",
    "runtime/base/map.c": '#include "runtime/base/map.h"\nint hp_map_size(void)\n{\n}\n',
    "runtime/collectors/os/files.c": '#include "runtime/collectors/os/files.h"\n',
    "mpiwrap/bind.c": '#include "runtime/probe/api.h"\n',
    "merge/waits/waits.c": '#include "merge/match/match.h"\nstruct hp_map *map;\n',
    "analysis/mpi/view.c": '#include "merge/query/profile.h"\n/* struct hp_map { */\n',
}


def check(root, planted):
    for name, text in {**SOUND_TREE, **planted}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    command = [sys.executable, ROOT / "scripts/check_layout.py", root]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (1 if result.stdout else 0, "")
    return result.stdout.splitlines()


def test_a_sound_tree_passes(tmp_path):
    assert check(tmp_path, {}) == []


@pytest.mark.parametrize(
    "source, header, reason",
    [
        ("runtime/recorder/a.c", "merge/run/run.h", "runtime/ may include only"),
        ("merge/run/a.c", "analysis/text/format.h", "merge/ may include only"),
        ("merge/run/a.c", "runtime/probe/api.h", "merge/ may include only"),
        ("mpiwrap/a.c", "runtime/collectors/list.h", "mpiwrap/ may include only"),
        ("runtime/probe/a.c", "runtime/collectors/list.h", "comes after runtime/probe/"),
        ("merge/run/a.h", "merge/waits/waits.h", "comes after merge/run/"),
        ("analysis/table/a.c", "analysis/viewer/server.h", "comes after analysis/table/"),
        ("runtime/collectors/os/a.c", "runtime/collectors/cuda/plugin.h", "one collector must"),
        ("merge/run/a.c", "../waits/waits.h", "must begin with a top folder"),
    ],
)
def test_an_include_that_points_the_wrong_way(tmp_path, source, header, reason):
    [finding] = check(tmp_path, {source: f'\n#include "{header}"\n'})
    assert finding.startswith(f"{source}:2: includes {header}, but ")
    assert reason in finding


@pytest.mark.parametrize("top", ["runtime", "mpiwrap", "merge", "analysis"])
def test_a_folder_that_is_in_no_list(tmp_path, top):
    [finding] = check(tmp_path, {f"{top}/unlisted/a.c": ""})
    assert finding.startswith(f"{top}/unlisted/a.c:1: its folder is in no list")


@pytest.mark.parametrize(
    "first, second",
    [
        ("struct hp_twin {\n    int a;\n};\n", "struct hp_twin {\n    long b;\n};\n"),
        ("enum hp_twin {\n    A\n};\n", "union hp_twin {\n    long b;\n};\n"),
        ("struct hp_twin {\n    int a;\n};\n", "HP_DECLARE_ROW(hp_twin, FIELDS);\n"),
        ("typedef int hp_twin;\n", "typedef void (*hp_twin)(int);\n"),
        ("typedef int hp_twin;\n", "typedef struct {\n    int a;\n} hp_twin;\n"),
        ("int hp_twin(void)\n{\n}\n", "static inline char *hp_twin(int a,\n    int b)\n{\n}\n"),
        ("#define HP_TWIN 1\n", "#define HP_TWIN(a) a\n"),
    ],
)
def test_a_name_that_is_defined_twice(tmp_path, first, second):
    findings = check(tmp_path, {"merge/run/a.h": first, "analysis/text/b.c": second})
    assert len(findings) == 2
    assert all("hp_twin is also defined at" in finding.lower() for finding in findings)
