import pytest

from daswatch.alarms.life_cycle import Happening, Life, Response, after
from daswatch.errors import ConflictError

LIVES = {
    "open": Life(True, Response.NONE),
    "seen": Life(True, Response.ACKNOWLEDGED),
    "false": Life(True, Response.FALSE_ALARM),
    "real": Life(True, Response.REAL),
    "OPEN": Life(False, Response.NONE),
    "SEEN": Life(False, Response.ACKNOWLEDGED),
    "FALSE": Life(False, Response.FALSE_ALARM),
    "REAL": Life(False, Response.REAL),
}
# Capitals are lives that have ended. Each row gives what becomes of the eight above, in their order.
TABLE = {
    "opened": "open open open open open open open open",
    "escalated": "open open open open open open open open",
    "reopened": "open open open open open open open open",
    "moved": "open seen false real OPEN SEEN FALSE REAL",
    "renamed": "open seen false real OPEN SEEN FALSE REAL",
    "continued": "open seen false real OPEN SEEN FALSE REAL",
    "noted": "open seen false real OPEN SEEN FALSE REAL",
    "ended": "OPEN SEEN FALSE REAL OPEN SEEN FALSE REAL",
    "acknowledged": "seen seen false real SEEN SEEN FALSE REAL",
    "corrected": "seen seen seen real SEEN SEEN SEEN REAL",
    "undone": "open open open open OPEN OPEN OPEN OPEN",
    "closed as false": "false false false false FALSE FALSE FALSE FALSE",
    "closed as real": "real real real real REAL REAL REAL REAL",
}


@pytest.mark.parametrize("happening", Happening)
def test_every_step_of_every_life(happening):
    assert [after(life, happening) for life in LIVES.values()] == [LIVES[name] for name in TABLE[happening].split()]


def test_what_is_on_the_operators_list():
    assert [name for name, life in LIVES.items() if life.needs_attention] == ["open", "seen", "OPEN"]


def test_a_fault_can_be_closed_only_once_it_has_ended():
    with pytest.raises(ConflictError, match="while it lasts"):
        after(LIVES["seen"], Happening.CLOSED_AS_FALSE, is_fault=True)
    assert after(LIVES["open"], Happening.ACKNOWLEDGED, is_fault=True) == LIVES["seen"]
    assert after(LIVES["OPEN"], Happening.CLOSED_AS_REAL, is_fault=True) == LIVES["REAL"]
