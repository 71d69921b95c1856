"""Every format that daswatch reads, with its writer and what it lacks. The readers' common suite runs on these."""

from dataclasses import dataclass

import hdf5plugin
import numpy as np
import scipy.io
import scipy.io.wavfile
from writers import (
    ai4eps,
    ap_sensing,
    dasdae,
    daspy,
    febus,
    febus_old,
    gdr,
    h5_attributes,
    h5_bare,
    h5_simple,
    labelled,
    mat73,
    neubrex,
    optodas,
    plain_zarr,
    prodml,
    prodml_compressed,
    segy,
    silixa_h5,
    tdms,
    terra15,
    timed_csv,
    xarray_zarr,
    xdas_netcdf,
)


@dataclass(frozen=True)
class Format:
    """`lacks` is what the format has no place for: the rate, the spacing, the first position or the time."""

    suffix: str
    writer: object
    lacks: str = ""

    def write(self, stem, block):
        self.writer(path := stem.with_name(stem.name + self.suffix), block)
        return path

    def read_options(self, block):
        known = {
            "rate_hz": block.rate_hz,
            "spacing_m": block.spacing_m,
            "first_channel_m": block.first_channel_m,
            "start": block.start,
        }
        return {name: value for name, value in known.items() if name.split("_")[0] in self.lacks}


BARE = "rate spacing first start"
FORMATS = {
    "PRODML": Format(".h5", prodml),
    "PRODML, compressed": Format(".h5", prodml_compressed),
    "PRODML, Zstandard": Format(".h5", lambda path, block: prodml_compressed(path, block, hdf5plugin.Zstd())),
    "PRODML, Blosc": Format(".h5", lambda path, block: prodml_compressed(path, block, hdf5plugin.Blosc())),
    "DASPy": Format(".h5", daspy, "first"),
    "AI4EPS": Format(".h5", ai4eps, "first"),
    "HDF5 with attributes": Format(".h5", h5_attributes),
    "xarray": Format(".nc", lambda path, block: labelled(block).to_netcdf(path, engine="h5netcdf")),
    "xarray, NetCDF 3": Format(".nc", lambda path, block: labelled(block).to_netcdf(path, engine="scipy")),
    "xdas": Format(".nc", xdas_netcdf),
    "xdas, sampled": Format(".nc", lambda path, block: xdas_netcdf(path, block, "sampled")),
    "Zarr from xarray": Format(".zarr", xarray_zarr),
    "Zarr 2": Format(".zarr", plain_zarr),
    "Febus, older": Format(".h5", febus_old),
    "SEG-Y, little-endian": Format(".sgy", lambda path, block: segy(path, block, "little"), "spacing first"),
    "CSV with times": Format(".csv", timed_csv, "spacing first"),
    "Unicode text": Format(".tsv", lambda path, block: timed_csv(path, block, "utf-16", "\t"), "spacing first"),
    "OptoDAS": Format(".hdf5", optodas),
    "OptoDAS 12": Format(".hdf5", lambda path, block: optodas(path, block, version=12)),
    "Febus": Format(".h5", febus),
    "Terra15": Format(".hdf5", terra15),
    "AP Sensing": Format(".hdf5", ap_sensing),
    "Silixa HDF5": Format(".h5", silixa_h5),
    "Neubrex": Format(".h5", neubrex),
    "GDR": Format(".h5", gdr, "first"),
    "TDMS": Format(".tdms", tdms),
    "TDMS, in segments": Format(".tdms", lambda path, block: tdms(path, block, segments=3)),
    "TDMS, by channel": Format(".tdms", lambda path, block: tdms(path, block, interleaved=False)),
    "SEG-Y": Format(".sgy", segy, "spacing first"),
    "DASDAE": Format(".h5", dasdae),
    "HDF5 with times": Format(".h5", h5_simple, "spacing first"),
    "HDF5": Format(".h5", h5_bare, BARE),
    "npy": Format(".npy", lambda path, block: np.save(path, block.samples), BARE),
    "npy, Fortran order": Format(".npy", lambda path, block: np.save(path, np.asfortranarray(block.samples)), BARE),
    "npy, big-endian": Format(".npy", lambda path, block: np.save(path, block.samples.astype(">f4")), BARE),
    "npz": Format(".npz", lambda path, block: np.savez(path, data=block.samples, gain=2), BARE),
    "npz, compressed": Format(".npz", lambda path, block: np.savez_compressed(path, data=block.samples), BARE),
    "MATLAB 5": Format(".mat", lambda path, block: scipy.io.savemat(path, {"data": block.samples, "gain": 2}), BARE),
    "MATLAB 7.3": Format(".mat", mat73, BARE),
    "CSV": Format(".csv", lambda path, block: np.savetxt(path, block.samples, "%.9g", ","), BARE),
    "WAV": Format(
        ".wav",
        lambda path, block: scipy.io.wavfile.write(path, round(block.rate_hz), block.samples),
        "spacing first start",
    ),
}
