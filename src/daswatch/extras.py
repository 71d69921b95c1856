"""Parts of daswatch whose libraries are installed only on request."""

from __future__ import annotations

import sys
from importlib.util import find_spec

from daswatch.errors import UsageError

MODULES = {
    "console": ("fastapi", "uvicorn", "prometheus_client", "xstatic"),
    "dask": ("distributed",),
    "scada": ("pymodbus", "asyncua"),
    "tune": ("optuna",),
    "cuda": ("triton",),
}


def require(extra: str, what: str) -> None:
    if extra == "cuda" and sys.platform != "linux":
        raise UsageError(f"{what} needs Linux, since Triton is not published for other systems")
    if not all(map(find_spec, MODULES[extra])):
        raise UsageError(f'{what} needs the {extra} extra; in a clone of daswatch, run: pip install ".[{extra}]"')
