import threading

import pytest

from daswatch.io.read_ahead import read_ahead


def test_the_next_item_is_made_while_the_caller_has_the_last_and_no_further():
    made = [threading.Event() for _ in range(4)]

    def items():
        for k, event in enumerate(made):
            event.set()
            yield k

    ahead = read_ahead(items())
    assert next(ahead) == 0
    assert made[1].wait(10) and not made[2].wait(0.05)
    assert list(ahead) == [1, 2, 3]


def test_an_error_comes_after_the_items_before_it():
    def items():
        yield 1
        raise OSError("the disk is gone")

    ahead = read_ahead(items())
    assert next(ahead) == 1
    with pytest.raises(OSError, match="the disk is gone"):
        next(ahead)


def test_a_caller_that_stops_early_leaves_no_file_open(tmp_path):
    (tmp_path / "a").write_text("1\n2\n3\n4\n")
    file = (tmp_path / "a").open()

    def lines():
        with file:
            yield from file

    ahead = read_ahead(lines())
    next(ahead)
    ahead.close()
    assert file.closed
