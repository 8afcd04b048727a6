"""hprof-view's guards, and the data that it and report.html give the page."""

import json
import os
from collections import Counter
from pathlib import Path

import pytest
from pytest import approx

from support.generated import generate
from support.gpu import gpu_program, require_gpu_metrics
from support.hprof import BUILD, HPROF_MERGE, HPROF_REPORT, unpack_sample_run
from support.mpi import OPENMPI
from support.programs import build
from support.shell import execute, only_line
from support.viewer import HPROF_VIEW, records, report_data, serving, spans, tracks_of


@pytest.fixture(scope="module")
def server(planted):
    with serving(planted.folder) as server:
        yield server


def test_a_request_needs_the_token_and_a_local_host(server):
    good = f"/{server.token}/layout"
    wrong = server.token[:-1] + ("1" if server.token[-1] == "0" else "0")
    for path in "/", "/layout", f"/{wrong}/", f"/{server.token[:-1]}/", f"/{server.token}0/layout":
        assert server.request(path).status == 403, path
    for host in "hprof.invalid", "localhost.hprof.invalid", "127.0.0.1:80.invalid", "", None:
        reply = server.request(good, headers={"Host": host})
        assert reply.status in (400, 403) and "planted" not in reply.body, host
    for host in "localhost:8000", "LOCALHOST", "[::1]:9", f"127.0.0.1:{server.port}":
        reply = server.request(good, headers={"Host": host})
        assert reply.status == 200 and "planted" in reply.body, host
    assert reply.headers["Referrer-Policy"] == "no-referrer"
    assert server.request(good, "POST").status == 405
    assert server.request(f"/{server.token}").headers["Location"] == f"/{server.token}/"


def test_no_file_is_served_by_its_path(server, planted):
    for name in "merged.h5", "report.html", "../merged.h5", str(planted.folder / "merged.h5"):
        assert server.request(f"/{server.token}/{name}").status == 404
    assert "'run' must be a whole number" in server.ask("layout", 400, run=planted.folder)


def test_it_listens_on_loopback_and_says_how_to_get_there(server, planted):
    port = server.port
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [row[1] for row in sockets if row[3] == "0A" and row[1].endswith(f":{port:04X}")]
    assert listening == [f"0100007F:{port:04X}"]
    assert f"ssh -N -L {port}:127.0.0.1:{port} " in server.said
    with serving(planted.folder) as other:
        assert len(other.token) == 32 and other.token != server.token
    taken = execute([HPROF_VIEW, planted.folder, "--port", port], status=1)
    assert "--port" in only_line(taken.stderr)


def test_bad_input_is_refused_with_its_cause(server, work):
    assert "no view 'nothing'" in server.ask("parts", 400, names="nothing")
    assert "later" in server.ask("tile", 400, to=0, pixels=10)
    assert "'pixels'" in server.ask("tile", 400, to=5, pixels=10**9)
    assert "'tracks'" in server.ask("tile", 400, to=5, pixels=10, tracks="1,x")
    assert "choose among 0-3" in server.ask("parts", 400, names="flat", ranks=99)
    assert server.ask("tile", to=5, pixels=10, tracks=10**9)["tracks"] == {}
    assert server.ask("search", text="no such name") is None
    assert "absent" in only_line(work.execute(HPROF_VIEW, "absent", status=1).stderr)
    assert "65535" in only_line(work.execute(HPROF_VIEW, "--port=70000", status=2).stderr)


def test_both_forms_have_the_rows_of_every_view(server, planted):
    data = report_data(planted.folder)
    names = [view["name"] for view in data["layout"]["views"]]
    served = server.ask("parts", names=",".join(names))
    assert "SPIN(seconds)" in json.dumps(served["source"])
    assert "SPIN(seconds)" not in json.dumps(data), "a report gets mailed, so it quotes no source"
    for name in set(names) - {"source"}:
        assert records(data["parts"][name]) == records(served[name])
    for name in "summary", "verdict", "waits", "flat", "callgraph", "messages":
        assert records(served[name]) == planted.rows(name)


def test_the_timeline_has_every_call_message_and_wait(planted):
    data = report_data(planted.folder)
    tile, calls, ns, waited = data["tile"], Counter(), Counter(), 0
    for track in tracks_of(data["layout"], kind="thread"):
        for span in spans(tile, track):
            calls[span.name] += 1
            ns[span.name] += span.end - span.begin
        waited += sum(wait.end - wait.begin for wait in spans(tile, track, "waits"))
    for row in planted.rows("mpi"):
        assert calls[row["name"]] == row["calls"]
        assert ns[row["name"]] == approx(row["total_s"] * 1e9, rel=1e-3, abs=100)
    assert tile["messages"][4::6] == [1000] * planted.summary["messages_matched"]
    assert waited / 1e9 == approx(sum(planted.column("waits", "wait_s")), rel=1e-3)


def test_the_charts_have_the_totals_of_the_views(planted):
    parts = report_data(planted.folder)["parts"]
    spread = {row["name"]: row["times"] for row in parts["chart-spread"]["functions"]}
    for row in planted.rows("imbalance"):
        if row["name"] in ("slow_function", "MPI_Allreduce"):
            assert max(spread.pop(row["name"])) / 1e9 == approx(row["max_s"])
    assert not {"slow_function", "MPI_Allreduce"} & spread.keys()
    for row, in_main in zip(planted.rows("ranks"), spread["main"], strict=True):
        assert in_main / 1e9 <= (row["wall_s"] - row["mpi_s"]) * 1.001, "MPI is left out"

    cells, side = parts["chart-matrix"]["cells"], parts["chart-matrix"]["ranks"]
    drawn = {divmod(at, side): sums for at, *sums in zip(*[iter(cells)] * 3)}
    rows = planted.rows("messages")
    assert drawn == {(row["src"], row["dst"]): [row["messages"], row["bytes"]] for row in rows}

    flame = sum(sum(times[1::2]) for times in parts["chart-flame"]["times"])
    assert flame / 1e9 == approx(sum(planted.column("flat", "self_s")))


def test_a_parallel_merge_writes_the_same_report(planted, work):
    work.launch(2, BUILD / "bin/hprof-merge-mpi", planted.folder, "-o", work.folder)
    ours, theirs = report_data(work.folder), report_data(planted.folder)
    assert ours["tile"]["tracks"] and ours["tile"] == theirs["tile"]
    assert ours["parts"]["verdict"] == theirs["parts"]["verdict"]


def covered_s(tile, track):
    """By calls, whether they are drawn one by one or summed."""
    found = [span for span in spans(tile, track) if span.name.startswith("MPI_")]
    shares = [-it.details / 100 if isinstance(it.details, int) else 1 for it in found]
    return sum(share * (it.end - it.begin) for share, it in zip(shares, found)) / 1e9


def test_summaries_keep_the_time_in_calls_and_a_zoom_reaches_single_events(work):
    folder = work.folder / "run"
    generate(folder, "--ranks", 8, "--calls", 2500000)
    execute([HPROF_MERGE, folder])
    ranks = json.loads(execute([HPROF_REPORT, "ranks", folder, "-f", "json"]).stdout)["rows"]
    data = report_data(folder)
    assert data["tile"]["pixel"] > 0 and (folder / "report.html").stat().st_size < 10e6
    with serving(folder) as server:
        layout = server.ask("layout")
        tracks = tracks_of(layout, main=True)
        numbers, middle = [track["id"] for track in tracks], layout["end"] // 2
        whole = server.tile(numbers, 0, layout["end"])
        near = server.tile(numbers, middle, middle + layout["end"] // 10000, pixels=16000)
    assert len(tracks) == 8
    for track in tracks:
        (mpi_s,) = [row["mpi_s"] for row in ranks if row["rank"] == track["rank"]]
        assert len(spans(whole, track)) <= 2000
        for tile in whole, data["tile"]:  # a sum's share is a whole percentage
            assert covered_s(tile, track) == approx(mpi_s, abs=0.005 * layout["end"] / 1e9)
        assert spans(near, track) and all(it.details["operations"] for it in spans(near, track))


def values_of(data, name):
    (track,) = tracks_of(data["layout"], name=name, rank=0)
    return spans(data["tile"], track)


def test_tracks_of_counters_and_memory_agree_with_the_views(work):
    run = work.profile(1, "--counters", "os", build("planted.c", OPENMPI), 0, 0.05)
    data = report_data(run.folder)
    assert {"task-clock", "page-faults"} <= set(run.column("counter-ranks", "counter"))
    for row in run.rows("counter-ranks"):
        counted = sum(it.details * (it.end - it.begin) for it in values_of(data, row["counter"]))
        per_ns = 1 if row["counter"] == "task-clock" else 1e-9  # cores, or events a second
        assert counted * per_ns == approx(row["total"], rel=0.01, abs=1)
    most = max(it.details for it in values_of(data, "resident memory"))
    assert 1e6 < most <= run.row("memory")["peak_bytes"]


def test_tracks_of_gpu_activity_have_the_mocks_values(work):
    require_gpu_metrics()
    run = work.profile_serial("--gpu-metrics", "device", gpu_program("gpu_metrics.c"), "lingers")
    data = report_data(run.folder)
    for name, planted in ("SM active", 75), ("DRAM read", 1e12):
        values = [span.details for span in values_of(data, name)]
        assert values and values == approx([planted] * len(values))


def test_a_released_merged_file_is_drawn(work):
    with serving(unpack_sample_run("traced", work.folder) / "merged.h5") as server:
        layout = server.layout()
        track = tracks_of(layout, main=True)[0]
        names = {it.name for it in spans(server.tile([track["id"]], 0, layout["end"]), track)}
    assert "MPI_Finalize" in names


def test_a_report_that_cannot_be_written_does_not_fail_the_merge(planted, work):
    os.makedirs(work.folder / "report.html/in the way")
    merge = execute([HPROF_MERGE, planted.folder, "-o", work.folder])
    assert "warning: no report.html" in only_line(merge.stderr) and "slow_function" in merge.stdout
    assert sorted(os.listdir(work.folder)) == ["merged.h5", "report.html"]
