"""hprof-view, and the data inside a report.html.

If SANITIZED_BUILD_DIR is set, that build's hprof-view is the one that runs.
"""

import base64
import gzip
import http.client
import json
import re
import signal
import time
from collections import namedtuple
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import pytest

from .hprof import BUILD, SANITIZED, cmake_setting
from .shell import finish, start

HPROF_VIEW = Path(SANITIZED or BUILD) / "bin/hprof-view"

Reply = namedtuple("Reply", "status headers body")
# `details` is a dictionary for one event, and minus the percentage covered for a sum of several.
Span = namedtuple("Span", "begin end name details")


class Server:
    def __init__(self, process, said):
        self.process, self.said = process, said
        self.url, port, self.token = re.search(r"(http://127.0.0.1:(\d+)/(\w+)/)", said).groups()
        self.port = int(port)

    def request(self, path, method="GET", headers=None):
        """A header that is None is left out."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.putrequest(method, path, skip_host=True)
        for name, value in ({"Host": f"127.0.0.1:{self.port}"} | (headers or {})).items():
            if value is not None:
                connection.putheader(name, value)
        connection.endheaders()
        response = connection.getresponse()
        reply = Reply(response.status, response.headers, response.read().decode())
        connection.close()
        return reply

    def ask(self, route, status=200, **query):
        reply = self.request(f"/{self.token}/{route}?{urlencode(query)}")
        assert reply.status == status, reply.body
        return json.loads(reply.body) if status == 200 else reply.body

    def layout(self, **query):
        """Once the server has gathered all tracks."""
        while self.ask("stage", **query)["indexing"]:
            time.sleep(0.02)
        return self.ask("layout", **query)

    def tile(self, tracks, begin, end, pixels=1000):
        span = {"from": begin, "to": end}
        return self.ask("tile", tracks=",".join(map(str, tracks)), pixels=pixels, **span)


@contextmanager
def serving(*arguments, cwd=None, env=None, command=HPROF_VIEW):
    if not cmake_setting("MICROHTTPD_LIBRARY"):
        pytest.skip("the build found no libmicrohttpd; it comes with libmicrohttpd-dev")
    process = start([command, *arguments], cwd, env)
    said = ""
    while "ssh " not in said:
        line = process.stdout.readline()
        if not line:
            pytest.fail(finish(process, status=None).stderr)
        said += line
    try:
        yield Server(process, said)
    finally:
        process.send_signal(signal.SIGINT)
        finish(process)


def report_data(folder):
    text = (folder / "report.html").read_text()
    packed = re.search(r'<script id="data"[^>]*>([^<]*)</script>', text)[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def records(table):
    """A table of the page, as the rows of `hprof-report --format json`."""
    names = [column["name"] for column in table["columns"]]
    return [dict(zip(names, row)) for row in table["rows"]]


def tracks_of(layout, **wanted):
    return [track for track in layout["tracks"] if wanted.items() <= track.items()]


def spans(tile, track, layer="spans"):
    functions = {number: name for number, name, *_ in tile["functions"]}
    names = {frame: functions[function] for frame, _, function, *_ in tile["frames"]}
    numbers, found, end = tile["tracks"][str(track["id"])].get(layer, []), [], 0
    for gap, length, frame, value in zip(*[iter(numbers)] * 4):
        begin, end = end + gap, end + gap + length
        is_event = value >= 0 and track["kind"] not in ("level", "rate")
        details = tile["details"][value] if is_event else value
        found.append(Span(begin, end, names.get(frame), details))
    return found
