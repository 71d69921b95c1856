"""An interrogator that misbehaves, and a monitor that is made to listen to it."""

import json
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import timedelta

import numpy as np
import zmq
from helpers import at, whole
from receivers import free_port, wait_for
from scipy import ndimage
from sites import running, site_file, stored

from daswatch.io.formats.prodml import write_prodml
from daswatch.io.optodas import header_message, packet_message
from daswatch.simulation.scene import Scene
from daswatch.simulation.site import Site
from daswatch.simulation.threats import Threat
from daswatch.types import FAULT_CLASSES, Block, Layout

RATE_HZ = 200
LENGTH_M = 600
DURATION_S = 150
DIG_S = (95, 135)
RESTART = "restart"
FORGET = "delete the state file"


@dataclass
class Play:
    """What an interrogator is going to send. Mischief begins at `onset_s`, and what is lost begins at `edge`."""

    rng: np.random.Generator
    block: Block
    dig_m: float
    onset_s: float
    edge: int
    piece_s: float
    pieces: list = field(default_factory=list)  # each a name and some blocks; or a word for the test to act on
    site_text: str = ""

    @classmethod
    def draw(cls, seed, is_stream, dig=True, weather=None):
        rng = np.random.default_rng([seed, 14])
        spacing_m = float(rng.choice([4, 5, 8]))
        layout = Layout(RATE_HZ, spacing_m, round(LENGTH_M / spacing_m))
        dig_m = rng.uniform(400, 540)
        threats = [Threat("digging", *DIG_S, dig_m, 26)] if dig else []
        site = Site.draw(1_400_000 + seed, layout, headway_s=rng.uniform(15, 60))
        block = whole(Scene(site, seed, DURATION_S, threats, weather=weather, over_background=True))
        edge = round(rng.uniform(200, 340) / spacing_m)
        return cls(
            rng, block, dig_m, int(rng.integers(40, 70)), edge, 0.25 if is_stream else int(rng.choice([2, 5, 10]))
        )

    @property
    def onset(self):
        return round(self.onset_s * RATE_HZ)

    @property
    def usual(self):
        return np.median(np.diff(self.block.samples[: self.onset], axis=0).std(axis=0)) / 2**0.5

    def noise(self, like, level_db):
        return self.usual * 10 ** (level_db / 20) * self.rng.standard_normal(like.shape, np.float32)

    def split(self):
        size = round(self.piece_s * RATE_HZ)
        firsts = range(0, len(self.block.samples), size)
        self.pieces = [(f"a{first:06}", [self.block.cut(first, first + size)]) for first in firsts]

    def index(self, time_s):
        return int(time_s // self.piece_s)

    def change(self, how, from_s=None, until_s=DURATION_S):
        """Replace each block in a span of time by those that `how` makes of it."""
        for k in range(self.index(self.onset_s if from_s is None else from_s), self.index(until_s)):
            name, blocks = self.pieces[k]
            self.pieces[k] = name, [new for block in blocks for new in how(block)]


def shifted(block, seconds):
    return replace(block, start=block.start + timedelta(seconds=float(seconds)))


def channels(block, first, stop=None):
    return replace(block, samples=block.samples[:, first:stop], first_channel_m=first * block.spacing_m)


# Mischief to the samples.


def cut(play):
    tail = play.block.samples[play.onset :, play.edge :]
    uneven_db = play.rng.choice([0, 3]) * play.rng.standard_normal(tail.shape[1])
    tail[:] = play.noise(tail, play.rng.uniform(-30, 30) + uneven_db)


def dead_tail(play):
    play.block.samples[play.onset :, play.edge :] = play.rng.choice([0, np.nan, 17])


def flapping_tail(play):
    times_s = np.arange(len(play.block.samples)) / RATE_HZ
    is_dead = (times_s > play.onset_s) & (times_s / play.rng.choice([0.2, 1, 4, 12]) % 1 < 0.75)
    play.block.samples[is_dead, play.edge :] = 0


def unplugged(play):
    rest = play.block.samples[play.onset :]
    rest[:] = play.noise(rest, play.rng.uniform(10, 24))


def dead_stretch(play):
    near = np.abs(play.block.layout.positions_m - play.dig_m) < play.rng.uniform(25, 50)
    play.block.samples[play.onset :, near] = play.rng.choice([0, np.nan])


def repeated_buffer(play):
    rest = play.block.samples[play.onset :, play.rng.choice([0, play.edge]) :]
    rest[:] = np.resize(rest[: round(play.rng.uniform(1, 10) * RATE_HZ)].copy(), rest.shape)


def frozen(play):
    play.block.samples[play.onset :] = play.block.samples[play.onset]


def cut_before_ignored_channels(play):
    end = round(570 / play.block.spacing_m)
    play.block.samples[:, end:] *= 0.03
    tail = play.block.samples[play.onset :, play.edge : end]
    tail[:] = play.noise(tail, 40)
    play.site_text += "[[ignore]]\nfrom_m = 565\nto_m = 700\n"


# Mischief to their delivery.


def stopped_timestamp(play):
    stamp = at(play.index(play.onset_s) * play.piece_s)
    play.change(lambda block: [replace(block, start=stamp)])


def clock_step(play):
    step_s = play.rng.choice([-1, -15, -45, -3600, -at(0).timestamp(), 20, 3600])
    play.change(lambda block: [shifted(block, step_s)])


def one_from_2036(play):
    play.change(lambda block: [shifted(block, 3.16e8)], until_s=play.onset_s + play.piece_s)


def wild_clock(play):
    play.change(lambda block: [shifted(block, play.rng.uniform(-900, 900))])


def shrunken_range(play):
    play.change(lambda block: [channels(block, 0, play.edge)])


def other_rate(play):
    factor = play.rng.choice([2, 5])
    play.change(lambda block: [replace(block, samples=block.samples[::factor], rate_hz=RATE_HZ / factor)])


def lost_pieces(play):
    play.change(lambda block: [], DIG_S[0] - 5, DIG_S[1] + 5)


def every_other_piece(play):
    first = play.index(play.onset_s)
    play.pieces[first:-1] = play.pieces[first:-1:2]


def half_of_each_piece(play):
    play.change(lambda block: [block.cut(0, len(block.samples) // 2)])


def duplicates(play):
    play.pieces = [one for name, blocks in play.pieces for one in ((name, blocks), (name + "copy", blocks))]


def late_pieces(play):
    first, stop = play.index(DIG_S[0] - 5), play.index(DIG_S[1] + 5)
    play.pieces = play.pieces[:first] + play.pieces[stop:] + play.pieces[first:stop]


def one_of_two_stretches_stops(play):
    play.change(lambda block: [channels(block, 0, play.edge - 5), channels(block, play.edge)], 0)
    play.change(lambda block: [block] * (block.first_channel_m == 0))


def second_fibre(play):
    other = Play.draw(play.rng.integers(1000), is_stream=False, dig=False)
    quiet = replace(play.block, samples=other.block.samples[:, : play.block.layout.channels])
    size = round(play.piece_s * RATE_HZ)
    prefix = play.rng.choice(["A", "a0"])
    others = [
        (f"{prefix}{first:06}", [quiet.cut(first, first + size)]) for first in range(0, DURATION_S * RATE_HZ, size)
    ]
    play.pieces = [one for pair in zip(others, play.pieces, strict=True) for one in pair]


TO_SAMPLES = [
    cut,
    dead_tail,
    flapping_tail,
    unplugged,
    dead_stretch,
    repeated_buffer,
    frozen,
    cut_before_ignored_channels,
]
TO_DELIVERY = [
    *(stopped_timestamp, clock_step, one_from_2036, wild_clock, shrunken_range, other_rate, lost_pieces),
    *(every_other_piece, half_of_each_piece, duplicates, late_pieces, one_of_two_stretches_stops, second_fibre),
]


# What happens on an ordinary day.


def gain_step(play):
    play.block.samples[play.onset :] *= 10 ** (play.rng.uniform(-18, 18) / 20)


def wandering_fading(play):
    samples = play.block.samples
    knots = ndimage.gaussian_filter1d(play.rng.standard_normal((DURATION_S, samples.shape[1])), 10, axis=0, mode="wrap")
    samples *= ndimage.zoom(10 ** (4 * knots / knots.std() / 20), (RATE_HZ, 1), order=1)


def nightfall(play):
    samples = play.block.samples
    floor = play.noise(samples, -10 + 1.5 * play.rng.standard_normal(samples.shape[1]))
    samples *= np.interp(np.arange(len(samples)), [play.onset, play.onset + 60 * RATE_HZ], [1, 0.2])[:, None]
    samples += floor


def jitter(play):
    play.change(lambda block: [shifted(block, play.rng.uniform(-0.02, 0.02))], 0)


def add_restarts(play, count, kinds=(RESTART, RESTART, FORGET)):
    for _ in range(count):
        play.pieces.insert(play.rng.integers(1, len(play.pieces)), str(play.rng.choice(kinds)))


class Folder:
    def __init__(self, home):
        (home / "in").mkdir(exist_ok=True)
        self.folder = home / "in"
        self.table = 'folder = "in"'

    def greet(self):
        pass

    def send(self, name, blocks):
        for k, block in enumerate(blocks):
            write_prodml(self.folder / ".part", block)
            (self.folder / ".part").rename(self.folder / f"{name}-{k}.h5")

    def wait(self, fibre):
        wait_for(lambda: {path.name for path in self.folder.iterdir()} <= set(fibre.source.done), pause_s=0.002)

    def close(self):
        pass


class Stream:
    """Each piece is one packet, whose blocks are its regions."""

    def __init__(self, home):
        self.context = zmq.Context()
        self.socket = self.context.socket(zmq.XPUB)
        self.socket.sndhwm = self.socket.linger = 0
        self.socket.setsockopt(zmq.XPUB_VERBOSE, 1)
        self.socket.bind(address := f"tcp://127.0.0.1:{free_port()}")
        self.table = f'optodas = "{address}"'

    def greet(self):
        self.header = None
        self.sent = 0
        while self.socket.recv() != b"\x01":
            pass

    def send(self, name, blocks):
        if not blocks:
            return
        packet = replace(blocks[0], samples=np.hstack([block.samples for block in blocks]).astype(np.float32))
        header = json.loads(header_message(packet))
        header["roiTable"] = [json.loads(header_message(block))["roiTable"][0] for block in blocks]
        if header != self.header:
            self.header = header
            self.socket.send_json(header)
        self.socket.send(packet_message(packet))
        self.sent += len(blocks)

    def wait(self, fibre):
        wait_for(lambda: fibre.deliveries == self.sent, pause_s=0.001)

    def close(self):
        self.socket.close()
        self.context.term()


def perform(play, home, is_stream):
    """The alarms and the faults that a monitor raises."""
    interrogator = (Stream if is_stream else Folder)(home)
    site = site_file(home, f"{play.site_text}[source]\n{interrogator.table}\ncheck_clock = false\nsilence_s = 600\n")
    with ExitStack() as stack:
        stack.callback(interrogator.close)
        session = stack.enter_context(ExitStack())
        for piece in [RESTART, *play.pieces]:
            if isinstance(piece, str):
                session.close()
                if piece == FORGET:
                    (home / "north-state").unlink()
                monitor = session.enter_context(running(site))
                interrogator.greet()
            else:
                interrogator.send(*piece)
            interrogator.wait(monitor.fibres[0])
        fibre = monitor.fibres[0]
        wait_for(lambda: not any(run.late for run in fibre.timeline.runs))
        if fibre.refusal:  # it is the machine's clock that shows this, so let that time pass
            fibre.heard -= 601
            wait_for(lambda: fibre.account.tracker.faults(["data_loss"]))
    rows = [row for row in stored(home) if row["class"] != "falling_behind"]
    return [row for row in rows if row["class"] not in FAULT_CLASSES], [
        row for row in rows if row["class"] in FAULT_CLASSES
    ]
