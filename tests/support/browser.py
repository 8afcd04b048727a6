"""The viewer's page in headless Chromium, used with the mouse and the keyboard."""

import json
import os
import shutil
from contextlib import contextmanager

import pytest

from .shell import require

webdriver = pytest.importorskip("selenium.webdriver", reason="install python3-selenium")

from selenium.webdriver.chrome.service import Service  # noqa: E402
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin  # noqa: E402
from selenium.webdriver.support.wait import WebDriverWait  # noqa: E402

Keys = webdriver.Keys
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server
    --window-size=1366,900""".split()
NO_LOOKUPS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

# Waits for three frames in which the page is not busy: a canvas gets its size in the first, and
# begins to draw in the second.
SETTLE = """const done = arguments[0];
let idleFrames = 0;
requestAnimationFrame(function look() {
  const isBusy = !document.querySelector("main") || document.querySelector('[aria-busy="true"]');
  idleFrames = isBusy ? 0 : idleFrames + 1;
  if (idleFrames > 2) done();
  else requestAnimationFrame(look);
});"""

# How many of a canvas's pixels have each colour. Reading the canvas itself draws a warning.
COUNT_PIXELS = """const [canvas] = arguments, counts = new Map();
const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
copy.drawImage(canvas, 0, 0);
const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
for (let at = 0; at < data.length; at += 4) {
  const colour = (data[at] << 16) | (data[at + 1] << 8) | data[at + 2];
  if (data[at + 3] === 255) counts.set(colour, (counts.get(colour) ?? 0) + 1);
}
return [...counts];"""
READ_STYLE = "return getComputedStyle(document.body).getPropertyValue(arguments[0])"


class Browser:
    def __init__(self, driver):
        self.driver, self.home = driver, None

    def open(self, url, place=""):
        """Loads the page anew."""
        self.driver.get("about:blank")
        for log in "browser", "performance":  # forget what the last page said
            self.driver.get_log(log)
        self.home = url
        self.driver.get(f"{url}#{place}")
        self.settle()

    def go(self, place):
        self.driver.execute_script("location.hash = arguments[0]", place)
        self.settle()

    def settle(self):
        self.driver.execute_async_script(SETTLE)

    def until(self, condition):
        WebDriverWait(self.driver, 60, poll_frequency=0.02).until(lambda _: condition())
        self.settle()

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((it) => it.textContent)"
        return self.driver.execute_script(script, selector)

    def text(self, selector="main"):
        return "\n".join(self.texts(selector))

    def click(self, label, within="main"):
        """The first link or button with that text."""
        selector = f"{within} a, {within} button"
        index = self.texts(selector).index(label)
        self.driver.find_elements("css selector", selector)[index].click()
        self.settle()

    def type(self, selector, *keys):
        self.find(selector).send_keys(*keys)
        self.settle()

    def press(self, *keys):
        self.act().send_keys(*keys).perform()
        self.settle()

    def act(self):
        return webdriver.ActionChains(self.driver, duration=0)

    def point(self, selector, x, y):
        """Actions that begin by moving to a point, from the element's top left corner."""
        element = self.find(selector)
        size = element.size
        offset = x - size["width"] // 2, y - size["height"] // 2
        return self.act().move_to_element_with_offset(element, *offset)

    def wheel(self, selector, pixels):
        """Turns it over the element's middle, with Ctrl held."""
        origin = ScrollOrigin.from_element(self.find(selector))
        turn = self.act().key_down(Keys.CONTROL).scroll_from_origin(origin, 0, pixels)
        turn.key_up(Keys.CONTROL).perform()
        self.settle()

    def pixels(self, selector, colour):
        """How many have that colour of the style sheet."""
        wanted = int(self.driver.execute_script(READ_STYLE, f"--{colour}").strip("# "), 16)
        return dict(self.driver.execute_script(COUNT_PIXELS, self.find(selector))).get(wanted, 0)

    def colours(self, selector):
        """Those that fill more than the edges of letters and lines do."""
        counts = self.driver.execute_script(COUNT_PIXELS, self.find(selector))
        return {colour for colour, count in counts if count > 1000}

    def table(self):
        """The rows on the screen, as {heading: the cell's exact value}."""
        script = """return [...document.querySelectorAll("tbody tr")].map(
            (row) => [...row.cells].map((cell) => cell.title))"""
        headings = self.texts("th")
        return [dict(zip(headings, row)) for row in self.driver.execute_script(script)]

    @property
    def span(self):
        """Of the timeline, in nanoseconds."""
        return tuple(map(int, self.find("canvas.rows").get_attribute("data-span").split(",")))

    def search(self, text):
        """Goes to the first event of that name, and returns where it is on the canvas."""
        self.press(Keys.ESCAPE, "0", "/")
        self.act().key_down(Keys.CONTROL).send_keys("a").key_up(Keys.CONTROL).perform()
        self.press(text, Keys.ENTER)
        self.until(lambda: self.find("canvas.rows").get_attribute("data-picked"))
        self.driver.execute_script("document.activeElement.blur()")
        return tuple(map(int, self.find("canvas.rows").get_attribute("data-picked").split(",")))

    @property
    def details(self):
        fields = dict(zip(self.texts(".details dt"), self.texts(".details dd")))
        return fields | {"name": self.text(".details h3"), "path": self.texts(".details .path a")}

    def assert_clean(self):
        """Since it was opened: no error, no name that became markup, and no outside request."""
        assert [entry["message"] for entry in self.driver.get_log("browser")] == []
        assert self.texts("img, body script:not(#data):not(#data + script)") == []
        events = [json.loads(it["message"])["message"] for it in self.driver.get_log("performance")]
        urls = [
            event["params"]["request"]["url"]
            for event in events
            if event["method"] == "Network.requestWillBeSent"
        ]
        assert self.home in urls
        assert [url for url in urls if not url.startswith((self.home, "data:"))] == []


@contextmanager
def browsing():
    require("chromium", "chromium")
    require("chromedriver", "chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.ignore_local_proxy_environment_variables()
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING", "performance": "ALL"})
    # Chromium does not start as root with its sandbox.
    for flag in *FLAGS, NO_LOOKUPS, *(["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
    try:
        driver.set_script_timeout(60)
        yield Browser(driver)
    finally:
        driver.quit()
