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
        str, Option(metavar="NAME", help="wiener, vmd-swttv, swttv, wavelet, vmd-wtd or svd.")
    ] = "wiener",
    rule: Annotated[
        str | None, Option(metavar="NAME", help="power or kurtosis for VMD; gap or entropy for svd.")
    ] = None,
    noise: Annotated[Path | None, Option(metavar="FILE", help="A quiet stretch of the same fibre.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the traces before and after.")] = None,
    **hints: Any,
) -> None:
    """Remove noise from each channel of a file."""
    from daswatch.batch.denoise import denoise_file
    from daswatch.io.hints import Hints

    if plot:
        from daswatch.reports.denoising import plot_denoising
        from daswatch.reports.figures import check_plot_path

        check_plot_path(plot)
    with progress_bar() as progress:
        before, after = denoise_file(file, out, Hints.of(hints), method, rule, noise, progress)
    for assumption in before.assumed:
        tell(f"Assumed: {assumption}")
    if plot:
        plot_denoising(plot, before.samples, after, before.rate_hz, f"{file.name}, denoised with {method}")
    tell(f"Wrote {wording.counted(after.shape[1], 'channel')} of {wording.counted(len(after), 'sample')} to {out}.")
