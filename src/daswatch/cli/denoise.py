"""`daswatch denoise`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from daswatch import wording
from daswatch.cli.options import READING, with_options
from daswatch.cli.terminal import progress_bar, tell


@with_options(READING)
def denoise(
    file: Annotated[Path, Argument(metavar="FILE", help="A recording, or a file of one or more traces.")],
    out: Annotated[Path, Option(metavar="FILE", help="The result: .npy, .csv, .wav, .mat, or .h5 for PRODML.")],
    method: Annotated[
        str, Option(metavar="NAME", help="wiener, vmd-swttv, swttv, wavelet, vmd-wtd, svd or svd-vmd.")
    ] = "wiener",
    rule: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="power (the default), or a published way: kurtosis with VMD, plain for swttv and wavelet, "
            "gap or entropy for svd.",
        ),
    ] = None,
    modes: Annotated[int | None, Option(metavar="N", help="How many modes VMD makes, if not 5.")] = None,
    alpha: Annotated[float | None, Option(metavar="X", help="How narrow VMD makes them, if not 2000.")] = None,
    wavelet: Annotated[str | None, Option(metavar="NAME", help="A wavelet such as sym8, if not db4.")] = None,
    level: Annotated[
        int | None, Option(metavar="N", help="The wavelet transform's depth, if not 5 (SWTTV) or 3 (thresholding).")
    ] = None,
    threshold: Annotated[
        str | None, Option(metavar="KIND", help="hard (the default) or soft, for wavelet and vmd-wtd.")
    ] = None,
    noise: Annotated[Path | None, Option(metavar="FILE", help="A quiet stretch of the same fibre.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the traces before and after.")] = None,
    **read_options: Any,
) -> None:
    """Remove noise from each channel of a file."""
    from daswatch.batch.denoise import denoise_file
    from daswatch.io.read_options import ReadOptions

    if plot:
        from daswatch.reports.denoising import plot_denoising
        from daswatch.reports.figures import check_plot_path

        check_plot_path(plot)
    with progress_bar() as progress:
        result = denoise_file(
            file,
            out,
            ReadOptions.of(read_options),
            method,
            noise,
            progress,
            rule=rule,
            modes=modes,
            alpha=alpha,
            wavelet=wavelet,
            level=level,
            threshold=threshold,
        )
    before = result.before
    for assumption in before.assumed:
        tell(f"Assumed: {assumption}")
    if plot:
        plot_denoising(plot, before.samples, result.after, before.rate_hz, f"{file.name}, denoised with {method}")
    samples, channels = result.after.shape
    tell(f"Wrote {wording.counted(channels, 'channel')} of {wording.counted(samples, 'sample')} to {out}.")
    advice = "" if noise else " Without --noise, only white noise is looked for."
    tell(f"Removed {result.removed_share:.1%} of the power.{advice}")
