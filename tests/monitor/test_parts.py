import json
import threading

import numpy as np
import pytest
from helpers import at, noise
from hypothesis import given
from hypothesis import strategies as st
from receivers import wait_for
from sites import site_file, stored

from daswatch import InputError
from daswatch.io.optodas import StreamHeader, header_message, packet_message
from daswatch.io.ticks import Ticker
from daswatch.io.timeline import Segment, Timeline
from daswatch.monitor import service, supervision
from daswatch.site.file import load_site
from daswatch.sources import stream
from daswatch.types import Layout

HEADER = {
    **{
        "bytesPerPackage": 20,
        "nPackagesPerMessage": 4,
        "nChannels": 10,
        "dataType": "short",
        "dt": 500,
        "dtUnit": "us",
        "dx": 2.0,
    },
    "roiTable": [{"roiStart": 40, "roiEnd": 63, "roiDec": 4}, {"roiStart": 400, "roiEnd": 412, "roiDec": 4}],
}


def parse(values, *overrides):
    return StreamHeader.parse(memoryview(json.dumps(values).encode()), *(overrides or (None, None)))


def test_each_region_is_a_stretch_of_its_own():
    samples = np.arange(40, dtype=np.int16).reshape(4, 10)
    near, far = parse(HEADER).blocks(memoryview((5 * 10**9).to_bytes(8, "little") + samples.tobytes()))
    assert (near.rate_hz, near.first_channel_m, far.first_channel_m, far.start.timestamp()) == (2000, 20, 200, 5)
    assert np.array_equal(np.hstack([near.samples, far.samples]), samples) and far.layout.channels == 4
    assert [one.first_channel_m for one in parse(HEADER, 8, -5).stretches] == [-5, 715]


def test_regions_keep_their_own_decimation():
    regions = [{"roiStart": 40, "roiEnd": 63, "roiDec": 4}, {"roiStart": 400, "roiEnd": 424, "roiDec": 8}]
    stretches = parse(HEADER | {"roiTable": regions}).stretches
    assert [(one.first_channel_m, one.spacing_m, one.channels) for one in stretches] == [(20, 2, 6), (200, 4, 4)]


def test_regions_of_one_packet_never_close_each_other_even_where_they_overlap():
    layouts = (Layout(200, 2, 100), Layout(200, 8, 100))
    timeline = Timeline()
    placements = [
        timeline.place(Segment(layout, at(k / 10), 20, file_s=0.1, beside=layouts), lambda run: 0)
        for k in range(600)
        for layout in layouts
    ]
    assert {(one.run, one.closes, one.gap, one.disorder) for one in placements} == {
        (1, (), None, ""),
        (2, (), None, ""),
    }


@pytest.mark.parametrize("drift", [-1e-4, 1e-4])
@pytest.mark.parametrize(("kind", "length_s"), [("packet", 0.5), ("file", 60)])
def test_a_clock_that_drifts_and_jitters_for_hours_loses_nothing(drift, kind, length_s):
    rng = np.random.default_rng(0)
    layout = Layout(1000, 2, 100)
    timeline = Timeline()
    for k in range(round(7200 / length_s)):
        true_s = k * length_s * (1 + drift)
        segment = Segment(layout, at(true_s + rng.uniform(-0.02, 0.02)), round(1000 * length_s), kind, file_s=length_s)
        placement = timeline.place(segment, lambda run: 0)
        assert (placement.run, placement.skip, placement.gap, placement.disorder) == (1, 0, None, "")
        assert abs((placement.start - at(true_s)).total_seconds()) < 1


def test_small_packets_that_are_often_lost_are_a_gap():
    timeline = Timeline()
    placements = [timeline.place(Segment(Layout(1000, 2, 9), at(k * 0.04), 20), lambda run: 0) for k in range(100)]
    assert sum(one.gap is not None for one in placements) > 10


@pytest.mark.parametrize("change", [{"nChannels": 11}, {"dt": 0}, {"dataType": "half"}, {"roiTable": []}])
def test_a_header_that_makes_no_sense_is_refused(change):
    with pytest.raises(InputError, match="header"):
        parse(HEADER | change)


@given(st.lists(st.integers(1, 1799), max_size=8), st.sampled_from([200, 333.3, 625]))
def test_ticks_do_not_depend_on_the_blocks(cuts, rate_hz):
    block = noise(10, 2, rate_hz).cut(7, 1807)

    def ticks(edges):
        ticker = Ticker(block.layout, 0.5)
        parts = [block.cut(max(0, first - 5), stop) for first, stop in zip(edges, [*edges[1:], None], strict=True)]
        return [tick.samples for part in parts for tick in ticker.push(part)] + [one.samples for one in ticker.flush()]

    found = ticks(sorted({0, *cuts}))
    assert list(map(len, found)) == list(map(len, ticks([0]))) and np.array_equal(np.concatenate(found), block.samples)


def test_a_queue_that_grows_raises_falling_behind_and_then_drops_its_oldest(tmp_path, monkeypatch):
    monkeypatch.setattr(supervision, "BEHIND_FOR_S", 0)
    monkeypatch.setattr(stream, "MOST_BYTES", 40 * 200 * 12 * 4)
    source, block = stream.StreamSource("tcp://127.0.0.1:1", None, None, threading.Event()), noise(60)
    assert not source._decode(memoryview(packet_message(block.cut(0, 200)))), "data before a header"
    source._decode(memoryview(header_message(block.cut(0, 200))))
    for k in range(60):
        source._decode(memoryview(packet_message(block.cut(200 * k, 200 * k + 200))))
    assert (source.backlog_s, source.deliveries[0].block.start) == (40, at(20))
    with service.Monitor(
        load_site(site_file(tmp_path, '[source]\noptodas = "tcp://127.0.0.1:1"\ncheck_clock = false')), {None: source}
    ) as monitor:
        thread = threading.Thread(target=monitor.run)
        try:
            with monitor.fibres[0].turn:  # as if another fibre had the cores
                thread.start()
                wait_for(lambda: stored(tmp_path))
            wait_for(
                lambda: [(row["class"], row["state"]) for row in stored(tmp_path)] == [("falling_behind", "ended")]
            )
        finally:
            monitor.stop.set()
            thread.join()
