"""The denoising methods, and the settings that each of them takes."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral

import pywt

from daswatch.errors import UsageError
from daswatch.signal.modes import DEFAULT_ALPHA, DEFAULT_MODES, check_modes

POWER_RULE = "power"

# Each method, with its rules. The first is its default, and the others are the published ways.
METHODS = {
    "wiener": (),
    "vmd-swttv": (POWER_RULE, "kurtosis"),
    "swttv": (POWER_RULE, "plain"),
    "wavelet": (POWER_RULE, "plain"),
    "vmd-wtd": (POWER_RULE, "kurtosis"),
    "svd": (POWER_RULE, "gap", "entropy"),
    "svd-vmd": (POWER_RULE, "kurtosis"),
}
VMD_METHODS = ("vmd-swttv", "vmd-wtd", "svd-vmd")
SWTTV_METHODS = ("vmd-swttv", "swttv")
THRESHOLD_METHODS = ("wavelet", "vmd-wtd")
THRESHOLDS = ("hard", "soft")

DEFAULT_WAVELET = "db4"
SWTTV_LEVEL = 5  # as in Ding and Selesnick's examples
THRESHOLD_LEVEL = 3  # a threshold this high cuts into the signal at deeper levels


@dataclass(frozen=True)
class Settings:
    """A method with all its settings, checked. `denoise` describes them."""

    method: str
    rule: str
    modes: int
    alpha: float
    wavelet: str
    level: int
    threshold: str

    @classmethod
    def of(
        cls,
        method: str,
        length: int,
        *,
        rule: str | None,
        modes: int | None,
        alpha: float | None,
        wavelet: str | None,
        level: int | None,
        threshold: str | None,
    ) -> Settings:
        """Fill in the defaults for traces of `length` samples, and refuse what the method would not use."""
        if method not in METHODS:
            raise UsageError(f"the method must be one of {', '.join(METHODS)}, not {method!r}")
        if rule is not None and rule not in METHODS[method]:
            rules = f"the rules {', '.join(METHODS[method])}" if METHODS[method] else "no rules"
            raise UsageError(f"{method} has {rules}, not {rule!r}")
        for name, value, users in (
            ("modes", modes, VMD_METHODS),
            ("alpha", alpha, VMD_METHODS),
            ("wavelet", wavelet, SWTTV_METHODS + THRESHOLD_METHODS),
            ("level", level, SWTTV_METHODS + THRESHOLD_METHODS),
            ("threshold", threshold, THRESHOLD_METHODS),
        ):
            if value is not None and method not in users:
                raise UsageError(f"{method} has no setting {name}; it is for the methods {', '.join(users)}")

        modes = DEFAULT_MODES if modes is None else modes
        alpha = DEFAULT_ALPHA if alpha is None else alpha
        check_modes(modes, alpha)
        threshold = THRESHOLDS[0] if threshold is None else threshold
        if threshold not in THRESHOLDS:
            raise UsageError(f"the threshold must be hard or soft, not {threshold!r}")
        wavelet = DEFAULT_WAVELET if wavelet is None else wavelet
        _check_wavelet(wavelet)
        deepest = pywt.dwt_max_level(length, wavelet)
        if level is None:
            level = SWTTV_LEVEL if method in SWTTV_METHODS else min(THRESHOLD_LEVEL, deepest)
        elif not isinstance(level, Integral) or level < 1:
            raise UsageError(f"the level must be a whole number of 1 or more, not {level!r}")
        elif level > deepest:
            raise UsageError(f"{length} samples allow {wavelet} a level of at most {deepest}, not {level}")
        return cls(method, rule or POWER_RULE, int(modes), float(alpha), wavelet, int(level), threshold)


def _check_wavelet(name: str) -> None:
    """Only an orthogonal wavelet leaves white noise white, and has its transpose as its inverse."""
    if not any(name in pywt.wavelist(family) for family in ("haar", "db", "sym", "coif")):
        raise UsageError(f"the wavelet must be haar, db1 to db38, sym2 to sym20 or coif1 to coif17, not {name!r}")
