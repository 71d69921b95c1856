"""A site's alarm service and outputs, with no fibre behind them."""

from contextlib import contextmanager

from helpers import at
from sites import site_file

from daswatch import Event
from daswatch.monitor.alarm_service import AlarmService
from daswatch.site.file import load_site
from daswatch.site.rules import Rules
from daswatch.types import THREATS

ZONE = '[[zones]]\nname = "A|b=c\\r\\nBcc: x@example.org \u00d8"\nfrom_m = 0\nto_m = 9000\n'


@contextmanager
def office(folder, *outputs, zones=ZONE):
    site = load_site(site_file(folder, zones + "".join(f"[[outputs]]\n{one}\n" for one in outputs)))
    service = AlarmService(site, lambda: {"site": site.name})
    service.open()
    service.add_tracker(Rules(site, site.fibres[0], THREATS, THREATS), "model")
    try:
        yield service
    finally:
        service.close()
        for worker in service.workers:
            worker.join()


def raise_alarms(service, *numbers):
    for k in numbers:
        dig = Event("digging", at(k), at(k + 5), 100 * k, 100 * k, id=str(k), score=0.9, opened=at(k))
        hear(service, dig)


def hear(service, *events):
    with service.lock:
        service.trackers[None].hear(events, [])
    service.flush()


def walker(from_m, to_m, seconds, id="w"):
    return Event("footsteps", at(0), at(seconds), from_m, to_m, id=id, score=0.9, opened=at(0))


def ids(messages):
    return [int(message["id"]) for message in messages]
