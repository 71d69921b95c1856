import threading

import h5py
import pytest
from formats import FORMATS
from helpers import noise

import daswatch
from daswatch.io.read_ahead import on_a_thread


def test_the_next_item_is_made_while_the_caller_has_the_last_and_no_further():
    made = [threading.Event() for _ in range(4)]

    def items():
        for k, event in enumerate(made):
            event.set()
            yield k

    ahead = on_a_thread(items())
    assert next(ahead) == 0
    assert made[1].wait(10) and not made[2].wait(0.05)
    assert list(ahead) == [1, 2, 3]


def test_an_error_comes_after_the_items_before_it():
    def items():
        yield 1
        raise OSError("the disk is gone")

    ahead = on_a_thread(items())
    assert next(ahead) == 1
    with pytest.raises(OSError, match="the disk is gone"):
        next(ahead)


def test_a_caller_that_stops_early_leaves_no_file_open(tmp_path):
    (tmp_path / "a").write_text("1\n2\n3\n4\n")
    file = (tmp_path / "a").open()

    def lines():
        with file:
            yield from file

    ahead = on_a_thread(lines())
    next(ahead)
    ahead.close()
    assert file.closed


def test_a_read_that_has_stalled_does_not_hold_up_a_caller_that_stops(monkeypatch):
    monkeypatch.setattr("daswatch.io.read_ahead.LAST_READ_S", 0.01)
    released = threading.Event()
    readers = []

    def items():
        readers.append(threading.current_thread())
        yield 1
        released.wait(60)

    ahead = on_a_thread(items())
    next(ahead)
    ahead.close()
    assert readers[0].is_alive() and readers[0].daemon
    released.set()


def finishes(job):
    """On a thread that is not waited for, so that a deadlock fails the test."""
    done = threading.Event()
    threading.Thread(target=lambda: (job(), done.set()), daemon=True).start()
    return done.wait(120)


@pytest.mark.parametrize("name", ["PRODML", "PRODML, compressed"])
def test_detect_may_be_called_in_a_loop_over_an_hdf5_group(tmp_path, name):
    path = FORMATS[name].write(tmp_path / "a", noise(6, 20))

    def job():
        with h5py.File(path) as file:
            for _ in file.values():
                daswatch.detect(path)

    assert finishes(job)


def test_an_error_that_is_kept_from_one_file_stops_no_other_thread_from_reading(tmp_path):
    with h5py.File(tmp_path / "odd.h5", "w") as file:
        file["unit/Source1"] = h5py.SoftLink("/nowhere")
        file.create_group("zz")
    with pytest.raises(daswatch.InputError) as kept:
        daswatch.read(tmp_path / "odd.h5")
    assert finishes(lambda: h5py.File(tmp_path / "odd.h5").close()), kept.value
