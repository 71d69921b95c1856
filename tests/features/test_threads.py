import os
import subprocess
import sys

TWO_AT_ONCE = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from daswatch.features.level_kernel import divide_by_background

def divide(_):
    energy, *state = (np.ones(shape, np.float32) for shape in ((20, 4, 9000), *[(4, 9000)] * 3))
    divide_by_background(energy, 0, *state)
    return energy[0, 0, 0]

with ThreadPoolExecutor(4) as pool:
    print(sum(pool.map(divide, range(400))))
"""


def test_several_threads_may_run_the_kernels_where_numba_has_only_its_own_threading_layer():
    layer = {"NUMBA_THREADING_LAYER": "workqueue", "NUMBA_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", TWO_AT_ONCE], env=os.environ | layer, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "400.0\n"), done.stderr
