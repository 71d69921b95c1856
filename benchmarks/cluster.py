"""One and two single-core Dask workers on an archive in the page cache, beside a single run on one core.

python benchmarks/cluster.py [KM MINUTES]
"""

import os
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import numba
import torch
from common import busy_fibre, machine

import daswatch
from daswatch.batch.cluster import connected
from daswatch.io.formats.prodml import write_prodml
from daswatch.types import EPOCH


def main(km=4, minutes=40):
    print(machine())
    numba.set_num_threads(1)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        samples, files = busy_fibre(1000 * km, 60), [Path(folder, f"{k}.h5") for k in range(minutes)]
        for k, path in enumerate(files):
            write_prodml(path, daswatch.Block(samples, 1000, 1.6, EPOCH + timedelta(minutes=k)))

        def rate_km(**means):
            daswatch.detect(files[:4], **means)
            start, busy = time.perf_counter(), time.process_time()
            events, taken_s = daswatch.detect(files, **means), time.perf_counter() - start
            print(
                f"  {len(events)} events; this process was busy for {time.process_time() - busy:.1f} s of {taken_s:.1f}"
            )
            return 60 * km * minutes / taken_s

        rates = [rate_km()]
        for workers in (1, 2):
            with connected(workers, None) as client:
                rates.append(rate_km(scheduler=client.scheduler.address))
    print(
        "No cluster {:,.0f} km; one worker {:,.0f}; two {:,.0f}".format(*rates),
        f"({rates[2] / rates[1]:.2f} times one)",
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
