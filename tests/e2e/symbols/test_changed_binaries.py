"""Names come from the files that ran, wherever those are by the time of the merge."""

import os
import shutil

import pytest
from pytest import approx

from support.failures import started, with_private_mounts
from support.hprof import HPROF_RUN
from support.mpi import MPICH, OPENMPI
from support.programs import LIBRARY, build, build_id
from support.shell import finish

NO_BUILD_ID = "-Wl,--build-id=none"


def plugin(name, *flags):
    """Builds with other names have the same code at the same offsets."""
    return build("plugin.c", None, *LIBRARY, f"-DNAME={name}", *flags)


def record_plugin(work, *flags):
    library = shutil.copy(plugin("old_name", *flags), work.folder / "plugin.so")
    work.execute(HPROF_RUN, "-o", "run", build("reload.c"), library, 0.2)
    return library


@pytest.mark.parametrize("flags", [(), (NO_BUILD_ID,)], ids=["build-id", "no-build-id"])
def test_library_rebuilt_before_the_merge_keeps_its_names(work, flags):
    shutil.copy(plugin("new_name", *flags), record_plugin(work, *flags))
    run = work.only_run()
    assert run.total_s("old_name") == approx(0.2, rel=0.2)
    hottest = run.rows("lines")[0]
    assert hottest["name"] == "old_name" and hottest["file"].endswith("plugin.c")


@pytest.mark.parametrize("flags", [(), (NO_BUILD_ID,)], ids=["build-id", "no-build-id"])
def test_names_never_come_from_another_build(work, flags):
    shutil.copy(plugin("new_name", *flags), record_plugin(work, *flags))
    shutil.rmtree(work.folder / "run/modules")
    run = work.only_run()
    assert "new_name" not in run.column("flat", "name")
    unnamed = [row for row in run.rows("flat") if row["name"].startswith("plugin.so+0x")]
    assert sum(row["self_s"] for row in unnamed) == approx(0.2, rel=0.3)
    assert "plugin.so" in run.said


def test_saved_image_of_another_build_is_not_believed(work):
    library = record_plugin(work)
    image = work.folder / "run/modules" / build_id(library)
    assert image.exists()
    shutil.copy(plugin("new_name"), image)
    assert work.only_run().total_s("old_name") == approx(0.2, rel=0.2)


def test_program_replaced_while_it_runs_keeps_its_names(work):
    program = shutil.copy(build("flood.c", MPICH), work.folder)
    with started(work, HPROF_RUN, program, "waits", 1, "computes", 2) as process:
        assert process.stdout.readline() == "1\n"
        os.unlink(program)
        shutil.copy(build("reload.c"), program)
        finish(process)
    assert work.only_run().total_s("computes") == approx(0.2, rel=0.2)


def test_files_that_exist_only_on_the_compute_node_give_their_names(work):
    script = """
        mkdir node
        mount -t tmpfs none node
        cp "$1" node/program
        cp "$2" node/plugin.so
        hprof-run node/program node/plugin.so 0.2"""
    with_private_mounts(work, script, build("reload.c"), plugin("on_node"))
    assert os.listdir(work.folder / "node") == []
    arc = work.only_run().row("callgraph", caller="enter_plugin", callee="on_node")
    assert arc["self_s"] + arc["children_s"] == approx(0.2, rel=0.2)


def test_images_are_kept_once_for_the_run(work):
    run = work.profile(4, build("ring.c", OPENMPI))
    images = [path.read_bytes() for path in run.folder.glob("modules/*")]
    assert len([image for image in images if b"ring.c\0" in image]) == 1
    assert len(set(images)) == len(images)
    assert not any(b"ring.c\0" in path.read_bytes() for path in run.folder.glob("ranks/*"))
