"""hprof-view's first picture and zooms in headless Chromium, and what report.html costs."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import Bench, median, print_head, print_row
from ranks import generate
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

FIRST_PICTURE_S, ZOOM_MS, REPORT_MB = 2, 200, 10
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server
    --window-size=1366,900""".split()

# Both end when the page has drawn what it asked for.
AWAIT_PICTURE = """const [selector, done] = arguments;
(function look() {
  if (document.querySelector(selector)) done();
  else requestAnimationFrame(look);
})();"""
TIME_KEYS = """const [keys, done] = arguments;
const canvas = document.querySelector("canvas.rows"), begin = performance.now();
new MutationObserver((_, observer) => {
  if (canvas.getAttribute("aria-busy") === "true") return;
  observer.disconnect();
  setTimeout(() => done(performance.now() - begin));
}).observe(canvas, { attributeFilter: ["aria-busy"] });
for (const key of keys) document.dispatchEvent(new KeyboardEvent("keydown", { key }));"""

# Whether the last tile that the page drew has both messages and waits.
CHECK_TILE = """const [done] = arguments;
const tiles = performance.getEntriesByType("resource").filter((it) => it.name.includes("/tile?"));
fetch(tiles[tiles.length - 1].name).then((reply) => reply.json()).then((tile) =>
  done(tile.messages.length > 0 && Object.values(tile.tracks).some((track) => track.waits)));"""
CALLS_ON_SCREEN = 40  # of each rank, so that the messages are few enough to be sent to the page

TIMELINE, VERDICT = 'canvas.rows[aria-busy="false"]', ".chart canvas[width]"
# From the whole run to a microsecond or less in steps of 1.4 squared, and back in one jump.
ZOOMS = ["ww"] * 32 + ["0"]


@contextmanager
def browsing() -> Iterator[Any]:
    options: Any = webdriver.ChromeOptions
    options = options()
    options.binary_location = shutil.which("chromium")
    options.ignore_local_proxy_environment_variables()
    # Chromium does not start as root with its sandbox.
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    service = Service(shutil.which("chromedriver") or "chromedriver")
    browser = webdriver.Chrome(service=service, options=options)
    try:
        browser.set_script_timeout(600)
        yield browser
    finally:
        browser.quit()


@contextmanager
def serving(bench: Bench, folder: Path) -> Iterator[str]:
    command = [bench.commands / "hprof-view", folder / "run"]
    environment = os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            assert server.stdout
            found = re.search(r"http://\S+", server.stdout.readline() + server.stdout.readline())
            yield found[0] if found else sys.exit("hprof-view did not start")
        finally:
            server.send_signal(signal.SIGINT)


def show(browser: Any, url: str, selector: str) -> None:
    browser.get(url)
    browser.execute_async_script(AWAIT_PICTURE, selector)


def time_first_picture(bench: Bench, browser: Any, folder: Path, page: str, selector: str) -> float:
    """From starting hprof-view, with a browser that is already open."""
    begin = time.perf_counter()
    with serving(bench, folder) as url:
        show(browser, f"{url}#{page}", selector)
        seconds = time.perf_counter() - begin
        browser.get("about:blank")
    return seconds


def time_messages_and_waits(bench: Bench, browser: Any, folder: Path, page: str) -> float:
    begin = time.perf_counter()
    with serving(bench, folder) as url:
        show(browser, f"{url}#{page}", TIMELINE)
        seconds = time.perf_counter() - begin
        if not browser.execute_async_script(CHECK_TILE):
            sys.exit("the first picture lacks messages or waits")
        browser.get("about:blank")
    return seconds


def print_zooms(browser: Any) -> None:
    times = [browser.execute_async_script(TIME_KEYS, keys) for keys in ZOOMS]
    print_row("Milliseconds for a zoom: median", median(times))
    print_row(f"The slowest of those {len(times)}", max(times), limit=ZOOM_MS)


def measure(bench: Bench, browser: Any, ranks: int, calls: int) -> None:
    with bench.folder() as folder:
        truth = generate(bench, folder, ranks, calls)
        print(f"{truth['mpi_calls']:,} calls on {ranks:,} ranks; medians of {bench.repeats}")
        bench.merge(folder)
        print_head()
        report = folder / "run/report.html"
        print_row("MB of report.html", report.stat().st_size / 1e6, limit=REPORT_MB)
        begin = time.perf_counter()
        show(browser, f"{report.as_uri()}#timeline", TIMELINE)
        print_row("Seconds to open its timeline, once", time.perf_counter() - begin)
        repeats = range(bench.repeats)
        for page, selector in ("overview", VERDICT), ("timeline", TIMELINE):
            times = [time_first_picture(bench, browser, folder, page, selector) for _ in repeats]
            label = f"Seconds from starting hprof-view to its {page}"
            print_row(label, median(times), limit=FIRST_PICTURE_S)
        with serving(bench, folder) as url:
            show(browser, f"{url}#timeline", TIMELINE)
            span = browser.execute_script("return document.querySelector('.rows').dataset.span")
            print_zooms(browser)
            browser.get("about:blank")
        end = int(span.split(",")[1])
        late, length = end * 9 // 10, end * CALLS_ON_SCREEN * ranks // truth["mpi_calls"]
        page = f"timeline?begin={late}&end={late + length}"
        times = [time_messages_and_waits(bench, browser, folder, page) for _ in repeats]
        label = "Seconds from its start to messages and waits, zoomed in"
        print_row(label, median(times), limit=FIRST_PICTURE_S)


def main() -> None:
    bench = Bench()
    with browsing() as browser:
        calls = bench.iterations * 100 // 3  # by default 100 million
        for ranks in 2, 64, 4096:
            measure(bench, browser, ranks, calls)


if __name__ == "__main__":
    main()
