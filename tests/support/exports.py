"""hprof-export, and readers that turn each of its timeline formats into the same lists.

The readers also check what the formats' own tools demand. If SANITIZED_BUILD_DIR is set, that
build's hprof-export is the one that runs.
"""

import bisect
import gzip
import itertools
import json
import re
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from .hprof import BUILD, SANITIZED, cmake_setting
from .shell import execute, require

HPROF_EXPORT = BUILD / "bin/hprof-export"
CHECKED_EXPORT = Path(SANITIZED) / "bin/hprof-export" if SANITIZED else HPROF_EXPORT
TIMELINES = "chrome", "otf2", "sqlite"
_numbers = itertools.count()


@dataclass
class Slice:
    rank: int
    thread: str
    kind: str  # a kind of frame; or "stack" for a sampled function, or "gap"
    name: str
    begin: int
    end: int
    calls: int = 1
    sent: int = 0
    received: int = 0


@dataclass
class Trace:
    slices: list = field(default_factory=list)
    messages: list = field(default_factory=list)  # (source, destination, bytes)
    launches: list = field(default_factory=list)  # (the call's name, the work's name)
    collectives: list = field(default_factory=list)  # (communicator, rank, operation, root, bytes)
    accesses: list = field(default_factory=list)  # (the call's name, target, record, completer)
    points: list = field(default_factory=list)  # (rank, track, time, value)

    def of(self, kind):
        return [each for each in self.slices if each.kind == kind]

    def totals(self, kind):
        """{name: (calls, seconds, bytes sent, bytes received)}"""
        sums = defaultdict(lambda: (0, 0, 0, 0))
        for each in self.of(kind):
            own = each.calls, (each.end - each.begin) / 1e9, each.sent, each.received
            sums[each.name] = tuple(map(sum, zip(sums[each.name], own)))
        return dict(sums)

    def tracks(self):
        """{(rank, track): [(time, value)]}"""
        found = defaultdict(list)
        for rank, name, time, value in self.points:
            found[rank, name].append((time, value))
        return dict(found)

    def matrix(self):
        sums = defaultdict(lambda: (0, 0))
        for source, destination, size in self.messages:
            count, total = sums[source, destination]
            sums[source, destination] = count + 1, total + size
        return dict(sums)


def require_format(name):
    if name in ("otf2", "sqlite") and not cmake_setting(f"{name.upper()}_LIBRARY"):
        pytest.skip(f"the build found no library for {name}")


def export(run, name, *options, suffix=""):
    """Returns the path that was written, and what the command said."""
    require_format(name)
    path = run.folder.parent / f"export-{next(_numbers)}{suffix}"
    done = execute([CHECKED_EXPORT, run.folder, "--format", name, "-o", path, *options])
    assert not done.stdout
    return path, done.stderr


def trace_of(run, name, *options):
    reader = {"chrome": read_chrome, "otf2": read_otf2, "sqlite": read_sqlite}[name]
    return reader(export(run, name, *options)[0])


def assert_nested(slices):
    ends = []
    for each in sorted(slices, key=lambda each: (each.begin, -each.end)):
        while ends and ends[-1] <= each.begin:
            ends.pop()
        assert each.begin <= each.end and (not ends or each.end <= ends[-1]), each
        ends.append(each.end)


def read_chrome(path):
    data = path.read_bytes()
    events = json.loads((gzip.decompress(data) if path.suffix == ".gz" else data).decode())
    kinds = {"off-cpu": "gap", "no-events": "gap", "kernel": "gpu", "copy": "gpu"}
    trace, threads, stacks = Trace(), {}, defaultdict(list)
    tracks, flows = defaultdict(list), defaultdict(dict)
    for event in events["traceEvents"]:
        phase, name, args = event["ph"], event["name"], event.get("args", {})
        track, time = (event["pid"], event["tid"]), round(event["ts"] * 1000)
        if phase == "M" and name == "thread_name":
            assert track not in threads
            threads[track] = args["name"]
        elif phase == "B":
            stacks[track].append((name, time))
        elif phase in "EXi":
            opened, begin = stacks[track].pop() if phase == "E" else (name, time)
            assert opened == name
            kind = kinds.get(event["cat"], event["cat"])
            end = time + round(event.get("dur", 0) * 1000)
            numbers = args.get("calls", 1), args.get("bytes_sent", 0), args.get("bytes_received", 0)
            tracks[track].append(Slice(track[0], threads[track], kind, name, begin, end, *numbers))
        elif phase in "sf":
            assert phase not in flows[event["id"]]
            flows[event["id"]][phase] = track, time, event
        elif phase == "C":
            trace.points.append((track[0], name, time, *args.values()))
    assert not any(stacks.values())
    for slices in tracks.values():
        assert_nested(slices)
        trace.slices += slices
    read_flows(trace, tracks, flows.values())
    return trace


def read_flows(trace, tracks, flows):
    leaves = {
        track: sorted((s for s in slices if s.kind != "stack"), key=lambda s: (s.begin, s.end))
        for track, slices in tracks.items()
    }

    def slice_at(track, time, _):
        found = leaves[track][bisect.bisect(leaves[track], time, key=lambda s: s.begin) - 1]
        assert found.begin <= time <= found.end
        return found

    for flow in flows:
        source, target = slice_at(*flow["s"]), slice_at(*flow["f"])
        if flow["f"][2]["cat"] == "launch":
            trace.launches.append((source.name, target.name))
            continue
        size = flow["f"][2]["args"]["bytes"]
        assert source.kind == target.kind == "mpi"
        assert (source.sent >= size or not source.calls) and (
            target.received >= size or not target.calls
        )
        trace.messages.append((source.rank, target.rank, size))


def otf2_print(folder, *options):
    require("otf2-print", "otf2-tools")
    done = execute(["otf2-print", "-Werror", *options, folder / "traces.otf2"])
    assert not done.stderr
    return done.stdout


def otf2_definitions(folder):
    """{location: (rank, name)}, and {region: (kind, name)}"""
    text = otf2_print(folder, "-G")
    places = re.findall(r'^LOCATION +(\d+) +Name: "(.*?)" <.*Group: ".*rank (\d+)"', text, re.M)
    regions = re.findall(
        r'^REGION +(\d+) +Name: "(.*?)" <\d+> \(Aka.*Paradigm: "?(\w+)', text, re.M
    )
    kinds = {"SAMPLING": "stack", "USER": "region", "MEASUREMENT_SYSTEM": "hprof", "NONE": "os"}
    return (
        {number: (int(rank), name) for number, name, rank in places},
        {number: (kinds.get(kind, kind.lower()), name) for number, name, kind in regions},
    )


def read_otf2(folder):
    """Pairs messages as Vampir does: by their order, with receives in the order of posting."""
    locations, regions = otf2_definitions(folder)
    trace, stacks, posted = Trace(), defaultdict(list), {}
    sends, receives = defaultdict(list), defaultdict(list)
    accesses, correlated = {}, defaultdict(list)
    pattern = r"^([A-Z_]+) +(\d+) +(\d+) +(.*)(?:\n +ADDITIONAL ATTRIBUTES: (.*))?$"
    for record, place, time, text, more in re.findall(pattern, otf2_print(folder), re.M):
        (rank, thread), time, stack = locations[place], int(time), stacks[place]
        numbers = dict(
            re.findall(r"(Tag|Length|Bytes|Sent|Received|Request|Matching): (\d+)", text)
        )
        extra = {key: int(n) for key, n in re.findall(r'\("(\w+)" <\d+>; UINT64; (\d+)\)', more)}
        comm = re.search(r'Communicator: ".*" <(\d+)>', text)
        peer = re.search(r'(?:Receiver|Sender|Root|Remote): \d+ \(".*?" <(\d+)>\)', text)
        peer = peer and locations[peer[1]][0]
        if record in ("ENTER", "LEAVE"):
            kind, name = regions[re.search(r"<(\d+)>$", text)[1]]
            kind = (
                "gpu" if " stream " in thread else "gap" if kind == "os" and "<" in name else kind
            )
        if record == "ENTER":
            stack.append(Slice(rank, thread, kind, name, time, time, extra.get("calls", 1)))
            if "correlation" in extra:
                correlated[extra["correlation"]].append(stack[-1])
        elif record == "LEAVE":
            left = stack.pop()
            assert left.name == name
            left.end = time
            left.sent += extra.get("bytes_sent", 0)
            left.received += extra.get("bytes_received", 0)
            trace.slices.append(left)
        elif record in ("MPI_SEND", "MPI_ISEND"):
            stack[-1].sent += int(numbers["Length"]) * bool(stack[-1].calls)
            sends[rank, peer, comm[1], numbers["Tag"]].append(int(numbers["Length"]))
        elif record in ("MPI_IRECV_REQUEST", "NON_BLOCKING_COLLECTIVE_REQUEST"):
            posted[numbers["Request"]] = time, int(numbers["Request"]), stack[-1]
        elif record in ("MPI_RECV", "MPI_IRECV"):
            stack[-1].received += int(numbers["Length"]) * bool(stack[-1].calls)
            order = posted[numbers["Request"]][:2] if "Request" in numbers else (time, 0)
            receives[peer, rank, comm[1], numbers["Tag"]].append((order, int(numbers["Length"])))
        elif record in ("MPI_COLLECTIVE_END", "NON_BLOCKING_COLLECTIVE_COMPLETE"):
            call = posted[numbers["Request"]][2] if "Request" in numbers else stack[-1]
            call.sent += int(numbers["Sent"]) * bool(call.calls)
            call.received += int(numbers["Received"]) * bool(call.calls)
            operation = re.search(r"Operation: (\w+)", text)[1]
            size = int(numbers["Sent"]) + int(numbers["Received"])
            trace.collectives.append((comm[1], rank, operation, peer, size))
        elif record in ("RMA_PUT", "RMA_GET", "RMA_ATOMIC"):
            stack[-1].sent += int(numbers.get("Bytes" if record == "RMA_PUT" else "Sent", 0))
            stack[-1].received += int(
                numbers.get("Bytes" if record == "RMA_GET" else "Received", 0)
            )
            accesses[numbers["Matching"]] = stack[-1].name, peer, record
        elif record.startswith("RMA_OP_COMPLETE"):
            trace.accesses.append((*accesses.pop(numbers["Matching"]), stack[-1].name))
        elif record == "RMA_COLLECTIVE_END":
            operation = re.search(r"Operation: (\w+)", text)[1]
            trace.collectives.append(("window", rank, operation, peer, 0))
        elif record == "METRIC":
            name, value = re.search(r'\("(.*)" <\d+>; DOUBLE; (.*)\)', text).groups()
            trace.points.append((rank, name, time, float(value)))
    assert not any(stacks.values())
    for slices in correlated.values():
        (call,) = (each for each in slices if not each.thread.startswith("GPU"))
        trace.launches += [(call.name, each.name) for each in slices if each.kind == "gpu"]
    assert sends.keys() == receives.keys()
    for channel, sizes in sends.items():
        assert sorted(sizes) == sorted(size for _, size in receives[channel])
        trace.messages += [(*channel[:2], size) for size in sizes]
    return trace


def query(path, sql):
    database = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
    try:
        return database.execute(sql).fetchall()
    finally:
        database.close()


def read_sqlite(path):
    assert query(path, "PRAGMA integrity_check") == [("ok",)]
    of_threads = "JOIN MPI_RANKS USING (globalTid)"
    of_processes = "JOIN PROCESSES USING (globalPid)"
    named = "JOIN ThreadNames t USING (globalTid) JOIN StringIds thread ON thread.id = t.nameId"
    columns = "start, coalesce(end, start), calls"
    statements = [
        f"SELECT rank, globalTid, 'mpi', name, {columns}, bytesSent, bytesReceived FROM MPI_CALLS",
        f"SELECT rank, globalTid, 'region', text, {columns} FROM NVTX_EVENTS {of_threads}",
        f"SELECT rank, streamId, 'gpu', value, {columns} FROM CUPTI_ACTIVITY_KIND_KERNEL"
        f" {of_processes} JOIN StringIds ON id = shortName",
    ] + [
        f"SELECT rank, thread.value, '{kind}', s.value, {columns} FROM {table} e {of_threads}"
        f" {named} JOIN StringIds s ON s.id = e.nameId"
        for kind, table in (
            ("cuda", "CUPTI_ACTIVITY_KIND_RUNTIME"),
            ("os", "OSRT_API"),
            ("openmp", "OPENMP_WAITS"),
        )
    ]
    return Trace(
        slices=[Slice(*row) for sql in statements for row in query(path, sql)],
        messages=query(path, "SELECT srcRank, dstRank, size FROM MPI_MESSAGES"),
        launches=query(
            path,
            "SELECT a.value, b.value FROM CUPTI_ACTIVITY_KIND_RUNTIME"
            " JOIN CUPTI_ACTIVITY_KIND_KERNEL USING (correlationId)"
            " JOIN StringIds a ON a.id = nameId JOIN StringIds b ON b.id = shortName",
        ),
        points=query(path, "SELECT rank, name, start, value FROM TRACKS"),
    )


def read_folded(path):
    """{stack: seconds}"""
    stacks = defaultdict(float)
    for line in path.read_bytes().decode().split("\n")[:-1]:
        stack, microseconds = re.fullmatch(r"(.*[^ ]) ([1-9]\d*)", line).groups()
        assert not re.search(r" \d+$", stack), "that reads as a second column"
        stacks[stack] += int(microseconds) / 1e6
    return dict(stacks)
