"""Fixtures of the end-to-end tests, which run hprof's real commands on real MPI programs."""

import os

import pytest

pytest.register_assert_rewrite("support")

from support.hprof import HPROF_RUN, Workspace  # noqa: E402
from support.machine import EXPECTED_SKIP  # noqa: E402
from support.mpi import LIBRARIES, OPENMPI  # noqa: E402
from support.programs import build  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "any_mpi: runs with every MPI library under test")
    config.addinivalue_line("markers", "alone: compares with wall time, so needs the cores")
    if not HPROF_RUN.exists():
        raise pytest.UsageError(f"{HPROF_RUN} is missing; run scripts/test.sh, or set BUILD_DIR")


def fail_unexpected_skip(report):
    if os.environ.get("CI") and report.skipped:
        _, _, reason = report.longrepr
        if EXPECTED_SKIP not in reason:
            report.outcome = "failed"
            report.longrepr = f"CI allows a skip only for what the machine lacks. {reason}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    fail_unexpected_skip((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_unexpected_skip((yield).get_result())


@pytest.fixture(params=[pytest.param(m, id=m.name, marks=pytest.mark.any_mpi) for m in LIBRARIES])
def mpi(request):
    return request.param


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """Four ranks of planted.c, where rank 2 has half a second of extra work."""
    work = Workspace(tmp_path_factory.mktemp("planted"))
    return work.profile(4, build("planted.c", OPENMPI), 2, 0.5)
