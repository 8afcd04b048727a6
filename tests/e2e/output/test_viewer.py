"""report.html and hprof-view in a browser: what they show is what hprof-report prints.

One browser serves all tests of a process. Each test checks many things in turn, since starting a
browser and recording a run cost more than all the rest.
"""

import re
import shutil

import pytest
from pytest import approx

from support.browser import Keys, browsing
from support.generated import generate
from support.gpu import gpu_program, require_gpu_metrics, toolkit
from support.hprof import HPROF_MERGE, Workspace, unpack_sample_run
from support.mpi import OPENMPI
from support.programs import build
from support.shell import execute
from support.viewer import serving

REGION = "</script><img src=x onerror=alert(1)>"
FUNCTION = "<b>bold</b><!--"
ROWS, LABEL_WIDTH = "canvas.rows", 176
CHARTS = "heat", "imbalance", "matrix", "flame"


@pytest.fixture(scope="module")
def browser():
    with browsing() as browser:
        yield browser


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    program = build("viewed.c", OPENMPI, *toolkit().include_flags, "-ldl")
    options = "--sample-rate", 1000, "--counters", "os", "--label", REGION
    return Workspace(tmp_path_factory.mktemp("viewed")).profile(4, *options, program)


@pytest.fixture(scope="module")
def server(run):
    with serving(run.folder) as server:
        server.layout()
        yield server


@pytest.fixture(params=["file", "served"])
def url(request, run):
    if request.param == "file":
        return (run.folder / "report.html").as_uri()
    return request.getfixturevalue("server").url


def nanoseconds(details):
    return int(re.search(r"([\d,]+) ns", details["lasts"])[1].replace(",", ""))


def click_found(browser, text):
    """Searches, forgets what that selected, and clicks the event."""
    x, y = browser.search(text)
    browser.press(Keys.ESCAPE)
    assert browser.text(".details") == ""
    browser.point(ROWS, x, y).click().perform()
    browser.settle()
    return browser.details


def check_verdict(browser, run):
    findings = run.rows("verdict")
    assert "slow_function" in [finding["name"] for finding in findings]
    assert browser.texts(".findings p") == [finding["text"] for finding in findings]
    assert browser.texts(".meter b")[0] == f"{run.rows('efficiency')[0]['parallel']:.1%}"
    assert REGION in browser.text("header")
    browser.click(f"Evidence: {findings[0]['view']}")
    assert browser.text("h1") == findings[0]["view"] and browser.table()


def check_tables(browser, run):
    # hprof-view replaces these links once it has counted the views' rows.
    browser.until(lambda: "without rows" in browser.text("nav"))
    browser.click("mpi", within="nav")
    shown = {row["name"]: (int(row["calls"]), float(row["total"])) for row in browser.table()}
    assert shown == {row["name"]: (row["calls"], row["total_s"]) for row in run.rows("mpi")}
    calls = sorted(run.column("mpi", "calls"))
    for expected in calls[::-1], calls:
        browser.click("calls")
        assert [int(row["calls"]) for row in browser.table()] == expected
    browser.type(".table input", "bcast")
    assert [row["name"] for row in browser.table()] == ["MPI_Bcast"]

    browser.click("MPI_Bcast")
    browser.click("share_result")
    assert browser.text("h1") == "share_result"
    browser.click("main")
    browser.click(FUNCTION)
    assert browser.text("h1") == FUNCTION


def test_verdict_charts_and_tables_agree_with_the_report(browser, run, url):
    browser.open(url)
    check_verdict(browser, run)
    check_tables(browser, run)
    tips = {}
    for page in CHARTS:
        browser.go(page)
        x, y = {"heat": (600, 10), "imbalance": (820, 10), "matrix": (160, 20)}.get(page, (50, 9))
        browser.point(".chart canvas", x, y).perform()
        tips[page] = browser.text(".tip")
    assert tips["heat"].startswith("rank 0, from ")
    assert "mean of all ranks" in tips["imbalance"]
    assert tips["matrix"] == "rank 0 → rank 19.77 KiB in 10 messages"
    assert tips["flame"].startswith("alltotal ")
    for view, name in ("regions", REGION), ("communicators", REGION), ("flat", FUNCTION):
        browser.go(f"view/{view}")
        assert name in browser.texts("td")
    browser.assert_clean()


def check_moving(browser):
    whole = browser.span
    browser.press("w", "w")
    begin, end = browser.span
    assert end - begin == approx(whole[1] / 1.4**2, rel=0.01)
    browser.press("d")
    assert browser.span[0] > begin and browser.span[1] > end
    browser.press("a")
    assert browser.span == approx((begin, end), abs=2)
    browser.point(ROWS, 600, 300).click_and_hold().move_by_offset(50, 0).release().perform()
    browser.settle()
    assert browser.span[0] < begin and browser.span[1] < end
    browser.press("s", "s", "s")
    assert browser.span == whole
    browser.wheel(ROWS, -300)
    assert browser.span[1] - browser.span[0] < whole[1] / 2


def test_the_timeline_moves_searches_and_explains_events(browser, run, url):
    browser.open(url, "timeline")
    assert browser.span[1] == approx(run.summary["wall_s"] * 1e9, rel=1e-3)
    assert browser.pixels(ROWS, "wait") and browser.pixels(ROWS, "path")
    assert browser.find("[type=range]").get_attribute("value") == "22", "few ranks get full rows"
    check_moving(browser)

    call = click_found(browser, "mpi_bcast")
    rank = re.match(r"rank (\d), main thread", call["where"])[1]
    row = run.row("mpi", rank, name="MPI_Bcast", calls=1)
    assert call["name"] == "MPI_Bcast" and call["path"] == ["MPI_Bcast", "share_result", "main"]
    assert nanoseconds(call) == approx(row["total_s"] * 1e9, rel=1e-3)
    assert row["bytes_received"] == 1200 and "received 1,200 B" in call["collective"]
    assert "root 2" in call["collective"] and REGION in call["collective"]
    assert "for rank 2" in call["waited"]

    send = click_found(browser, "MPI_Send")
    rank = int(send["where"][len("rank ")])
    assert f"rank {(rank + 1) % 4}, tag 7, sent 1000 B" in send["send"]
    assert f"{rank} → {(rank + 1) % 4}" in send

    assert click_found(browser, "onerror")["name"] == REGION
    assert click_found(browser, "<b>")["path"] == [FUNCTION, "main"]
    assert click_found(browser, "slow_function")["where"].startswith("rank 2,")
    assert browser.pixels(ROWS, "area"), "an unfolded rank shows its memory and counters"
    browser.assert_clean()


def test_a_mistyped_address_shows_the_whole_run(browser, run, server):
    browser.open(server.url, "timeline?begin=soon&end=4")
    assert browser.span == approx((0, run.summary["wall_s"] * 1e9), rel=1e-3)
    browser.assert_clean()


def test_the_timeline_follows_the_theme(browser, run):
    """Each name's shade is worked out once, and must be again for another theme."""
    browser.open((run.folder / "report.html").as_uri(), "timeline")
    light = browser.colours(ROWS)
    browser.click("◐", within="header")
    assert len(light) > 4 and light & browser.colours(ROWS) <= {0xFFFFFF}
    browser.assert_clean()


def test_a_range_of_time_has_its_own_profile(browser, run, server):
    browser.open(server.url, "timeline")
    drag = browser.point(ROWS, 700, 30).key_down(Keys.SHIFT).click_and_hold()
    drag.move_by_offset(300, 0).release().key_up(Keys.SHIFT).perform()
    browser.click("Profile of this range")
    begin, end = re.search(r"from=(\d+)&to=(\d+)", browser.driver.current_url).groups()
    options = "--from", int(begin) / 1e9, "--to", int(end) / 1e9
    expected = {r["name"]: r["self_s"] for r in run.table("flat", *options)["rows"]}
    assert expected != {row["name"]: row["self_s"] for row in run.rows("flat")}
    shown = {row["name"]: float(row["self"]) for row in browser.table()}
    assert shown and shown.items() <= expected.items()
    browser.assert_clean()


def test_a_folder_of_runs_is_listed_and_compared(browser, work):
    for name, options in ("<i>even", ["--balanced"]), ("slow", []):
        truth = generate(work.folder / name, "--ranks", 8, "--calls", 4000, *options)
    with serving(work.folder) as server:
        browser.open(server.url)
        assert browser.texts("td a") == [f"{work.folder}/<i>even", f"{work.folder}/slow"]
        browser.click("Compare A with B")
        assert truth["slow_function"] in browser.texts("td")
        browser.click(f"B: {work.folder}/slow")
        assert f"Rank {truth['slow_rank']} " in browser.text(".findings")
        browser.assert_clean()


def test_a_large_run_is_coarse_in_its_file_and_says_so(browser, work):
    generate(work.folder / "run", "--ranks", 8, "--calls", 700000)
    execute([HPROF_MERGE, work.folder / "run"])
    shutil.move(work.folder / "run/report.html", work.folder)
    browser.open((work.folder / "report.html").as_uri(), "timeline")
    assert "hprof-view shows them all" in browser.text(".status")
    browser.assert_clean()


def test_every_page_shows_a_released_run_that_crashed(browser, work):
    unpack_sample_run("crashed", work.folder)
    run = work.only_run()
    (crashed,) = [row for row in run.rows("ranks") if "SIGSEGV" in row["ended"]]
    with serving(run.folder) as server:
        names = [view["name"] for view in server.layout()["views"]]
        assert set(server.ask("parts", names=",".join(names))) == set(names)
        for url in (run.folder / "report.html").as_uri(), server.url:
            browser.open(url, "timeline")
            assert f"rank {crashed['rank']}: {crashed['ended']}" in browser.text(".status")
            for page in "overview", *CHARTS:
                browser.go(page)
                assert not re.search("Cannot show|NaN|undefined", browser.text())
            browser.assert_clean()


def test_gpu_work_and_kernel_metrics_agree_with_the_report(browser, work):
    require_gpu_metrics()
    run = work.profile(2, "--gpu-metrics", "full", gpu_program("gpu_metrics.c"), "solver")
    with serving(run.folder) as server:
        server.layout()
        for url in (run.folder / "report.html").as_uri(), server.url:
            browser.open(url, "timeline")
            kernel = click_found(browser, "fma_chain")
            row = run.row("gpu-kernels", name=kernel["name"])
            assert " stream " in kernel["where"] and "earlier" in kernel["launched"]
            assert (kernel["grid"], kernel["registers"]) == ("1000 x 1 x 1", str(row["registers"]))
            assert kernel["path"][1] == "launch"

            # hprof-view lists it once the views' rows are counted.
            browser.until(lambda: "GPU roofline" in browser.texts("nav a"))
            browser.click("GPU roofline", within="nav")
            assert browser.pixels(".roofline canvas", "accent")
            assert len(browser.table()) == len(run.rows("gpu-roofline")) > 0
            browser.click("GPU stalls", within="nav")
            top = run.rows("gpu-stalls")[0]
            assert f"{top['reason']} {top['percent']:.0f}%" in browser.texts(".stack span")
            browser.assert_clean()
