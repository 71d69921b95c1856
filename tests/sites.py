"""Site files, and monitors that run on them."""

import threading
from contextlib import contextmanager

from helpers import at
from receivers import wait_for

from daswatch.io.formats.prodml import write_prodml
from daswatch.monitor.service import Monitor
from daswatch.site.file import load_site
from daswatch.store.store import Filter, Store

FOLDER = '[source]\nfolder = "in"\ncheck_clock = false\n'


def site_file(folder, text=""):
    (path := folder / "site.toml").write_text(f'name = "North"\nstore = "north.db"\n{text}', encoding="utf-8")
    return path


def write_files(folder, block, seconds=10, only=None):
    folder.mkdir(exist_ok=True)
    size = round(seconds * block.rate_hz)
    for k, first in enumerate(range(0, len(block.samples), size)):
        if only is None or k in only:
            write_prodml(folder / ".part", block.cut(first, first + size))
            (folder / ".part").rename(folder / f"part{k}.h5")


@contextmanager
def running(path):
    """A monitor on a thread of this process."""
    errors = []

    def run():
        try:
            monitor.run()
        except Exception as error:
            errors.append(error)

    with Monitor(load_site(path)) as monitor:
        (thread := threading.Thread(target=run)).start()
        try:
            yield monitor
        finally:
            monitor.stop.set()
            thread.join()
            if errors:
                raise errors[0]


def replay(folder, block, text=""):
    """The alarms that a monitor raises on `block`."""
    write_files(folder / "recordings", block)
    with Monitor(load_site(site_file(folder, f'{text}\n[source]\nreplay = "recordings"\nspeed = inf\n'))) as monitor:
        monitor.run()
    return stored(folder)


def stored(folder, table="alarms"):
    with Store(folder / "north.db") as store:
        return list(store.cover(Filter()) if table == "cover" else store.every(table, Filter()))


def examined(monitor, seconds, fibre=None):
    """Wait until a fibre has got that far, and is at rest."""
    watched = monitor.fibre(fibre)
    wait_for(lambda: (watched.account.until_s or 0) >= at(seconds - 0.01).timestamp())
    monitor.service.save()


def classes(rows):
    return sorted(row["class"] for row in rows)
