"""A minimal writer for every format that daswatch reads. Each takes a path without a suffix, and a Block."""

import struct
import warnings
from datetime import UTC, datetime

import h5py
import numpy as np
import pytest
import segyio

from daswatch.io.formats.prodml import write_prodml


def seconds(block):
    return block.start.timestamp() + np.arange(len(block.samples)) / block.rate_hz


def nanoseconds(block):
    start_ns = round(block.start.timestamp() * 1e6) * 1000
    return start_ns + np.rint(np.arange(len(block.samples)) * 1e9 / block.rate_hz).astype(np.int64)


def fill(node, values):
    for name, value in values.items():
        node[name] = value


def prodml(path, block):
    write_prodml(path, block)


def prodml_compressed(path, block, compression=None):
    """Chunked, compressed and channel-major."""
    prodml(path, block)
    with h5py.File(path, "r+") as file:
        raw = file["Acquisition/Raw[0]"]
        del raw["RawData"]
        chunks = (block.layout.channels, min(len(block.samples), 250))
        data = raw.create_dataset(
            "RawData", data=block.samples.T, chunks=chunks, **(compression or {"compression": "lzf"})
        )
        data.attrs["Dimensions"] = np.array([b"locus", b"time"])


def optodas(path, block, every=5, channels=None, version=8):
    step_m = block.spacing_m / every
    kept = (
        round(block.first_channel_m / step_m) + every * np.arange(block.layout.channels)
        if channels is None
        else channels
    )
    with h5py.File(path, "w") as file:
        fill(file, {"data": block.samples, "fileVersion": version, "acqSpec/rate": 1, "cableSpec/length": 1})
        head = file.create_group("header")
        fill(
            head,
            {"time": block.start.timestamp(), "channels": kept, "dx": step_m, "gaugeLength": 10.0, "unit": b"strain/s"},
        )
        fill(
            head,
            {
                "instrument": b"test",
                "experiment": b"test",
                "dimensionNames": [b"time", b"distance"],
                "dimensionUnits": [b"s", b"m"],
            },
        )
        fill(
            head.create_group("dimensionRanges/dimension0"),
            {"unitScale": 1 / block.rate_hz, "min": 0, "max": len(block.samples) - 1},
        )
        fill(head.create_group("dimensionRanges/dimension1"), {"unitScale": step_m, "min": kept[0], "max": kept[-1]})


def febus(path, block, block_s=1):
    kept = round(block_s * block.rate_hz)
    blocks = block.samples.reshape(-1, kept, block.layout.channels)
    with h5py.File(path, "w") as file:
        source = file.create_group("unit/Source1")
        source.attrs.update(AmpliPower=1, Hostname="test", WholeExtent=0, SamplingRate=1, Version="2.3.21")
        source["time"] = block.start.timestamp() + block_s * np.arange(len(blocks))
        zone = source.create_group("Zone1")
        zone["StrainRate"] = np.pad(blocks, ((0, 0), (kept // 2, kept // 2), (0, 0)), constant_values=99)
        zone.attrs.update(
            Version="2.3.21",
            GaugeLength=[10.0],
            BlockRate=[1000 / block_s],
            BlockOverlap=[100],
            Extent=[0, block.layout.channels - 1, 0, 2 * kept - 1, 0, 0],
            Spacing=[block.spacing_m, 1000 / block.rate_hz, 1],
            Origin=[block.first_channel_m, -500.0 * block_s, 0],
        )


def febus_old(path, block, jitter_s=0.012):
    """Blocks of a second that do not overlap, with nothing but their times to say so."""
    blocks = block.samples.reshape(-1, round(block.rate_hz), block.layout.channels)
    late_s = jitter_s * np.sin(2.0 * np.arange(len(blocks)))
    with h5py.File(path, "w") as file:
        file["unit/Source1/time"] = [block.start.timestamp() + np.arange(len(blocks)) + late_s]
        file["unit/Source1/Zone1/SR"] = blocks
        file["unit/Source1/Zone1"].attrs.update(
            SamplingRate=[block.rate_hz],
            Extent=[0, block.layout.channels - 1, 0, blocks.shape[1] - 1, 0, 0],
            Spacing=[block.spacing_m, 1, 1],
            Origin=[block.first_channel_m, 0, 0],
        )


def daspy(path, block):
    """Like PRODML, but channel-major without saying so, and with a stamp too many."""
    with h5py.File(path, "w") as file:
        raw = file.create_group("Acquisition/Raw[0]")
        raw.parent.attrs.update(
            NumberOfLoci=block.layout.channels, SpatialSamplingInterval=block.spacing_m, GaugeLength=-1
        )
        raw.attrs["OutputDataRate"] = block.rate_hz
        raw.create_dataset("RawData", data=block.samples.T).attrs["PartStartTime"] = (
            f"{block.start:%Y-%m-%dT%H:%M:%S.%fZ}"
        )
        step_s = (block.start.timestamp() + 1 / block.rate_hz) - block.start.timestamp()
        raw["RawDataTime"] = ((block.start.timestamp() + step_s * np.arange(len(block.samples) + 1)) * 1e6).astype(int)


def ai4eps(path, block):
    with h5py.File(path, "w") as file:
        facts = {"dt_s": 1 / block.rate_hz, "dx_m": block.spacing_m, "begin_time": block.start.isoformat()}
        file.create_dataset("data", data=block.samples.T).attrs.update(facts, unit="microstrain/s")


def h5_attributes(path, block):
    with h5py.File(path, "w") as file:
        file["run/das"] = block.samples
        file.attrs.update({"Sampling rate [kHz]": block.rate_hz / 1000, "t0": block.start.timestamp()})
        file["run"].attrs.update(dx=block.spacing_m / 0.3048, dx_units="ft", start_distance_m=block.first_channel_m)


def labelled(block):
    import xarray

    axes = {"distance": block.layout.positions_m, "time": nanoseconds(block).astype("datetime64[ns]")}
    return xarray.DataArray(block.samples.T, axes, name="strain_rate")


def xarray_zarr(path, block):
    labelled(block).to_zarr(path, mode="w", consolidated=False)


def plain_zarr(path, block):
    import zarr

    group = zarr.create_group(path, zarr_format=2, overwrite=True)
    group.create_array("data", data=block.samples, chunks=(100, block.layout.channels))
    group.create_array("time", data=seconds(block))
    group.create_array("distance", data=block.layout.positions_m)


def xdas_netcdf(path, block, kind="interpolated"):
    xdas = pytest.importorskip("xdas")
    count, channels = block.samples.shape
    first, second = nanoseconds(block)[:2].astype("datetime64[ns]")
    axes = {
        "time": xdas.coordinates.Coordinate[kind].from_block(first, count, second - first, dim="time"),
        "distance": xdas.coordinates.Coordinate[kind].from_block(
            float(block.first_channel_m), channels, float(block.spacing_m), dim="distance"
        ),
    }
    xdas.DataArray(block.samples, axes).to_netcdf(path)


def timed_csv(path, block, encoding="utf-8", delimiter=","):
    stamps = np.datetime_as_string(nanoseconds(block).astype("datetime64[ns]"), "us", "UTC")
    rows = [[stamp, *(f"{value:.9g}" for value in row)] for stamp, row in zip(stamps, block.samples, strict=True)]
    heading = ["time", *(f"ch{k}" for k in range(block.layout.channels))]
    path.write_text("".join(delimiter.join(row) + "\n" for row in (heading, *rows)), encoding)


def terra15(path, block, product="strain_rate", unit="1/s"):
    with h5py.File(path, "w") as file:
        file.attrs.update(
            acoustic_bandwidth_end=1,
            amplifier_incoming_current=1,
            file_start_computer_time=1,
            file_version=7,
            data_product=product,
            data_product_units=unit,
            sensing_range_start=block.first_channel_m,
            dx=block.spacing_m,
            nx=block.layout.channels,
        )
        file.create_dataset(
            "data_product/data", data=block.samples, chunks=(min(len(block.samples), 128), block.layout.channels)
        )
        file["data_product/gps_time"] = seconds(block)


def ap_sensing(path, block):
    with h5py.File(path, "w") as file:
        file.attrs.update(AppVersion="1", FileVersion=11, OpticalChannelNumber=1)
        file["DAS"] = block.samples
        file.create_group("Interrogator")
        end_m = block.first_channel_m + block.layout.length_m
        fill(
            file.create_group("DAQ"),
            {"PositionStart": [block.first_channel_m], "PositionEnd": [end_m], "SerialNumber": [b"1"]},
        )
        fill(
            file.create_group("ProcessingServer"),
            {"DataRate": [block.rate_hz], "GaugeLength": [10.0], "RadiansToNanoStrain": [1.0]},
        )
        stamp = f"{block.start:%Y-%m-%dT%H:%M:%S.%f}".encode()
        fill(
            file.create_group("Metadata"),
            {"Timestamp": [stamp], "Timezone": [b"UTC"], "TraceCount": [len(block.samples)]},
        )


def silixa_facts(block):
    return {
        "SamplingFrequency[Hz]": block.rate_hz,
        "SpatialResolution[m]": block.spacing_m / 1.25,
        "Fibre Length Multiplier": 1.25,
        "Start Distance (m)": block.first_channel_m,
        "StartPosition[m]": 242.0,
        "MeasureLength[m]": block.layout.length_m / 1.25,
    }


def silixa_h5(path, block):
    stamp = f"{block.start:%d/%m/%Y %H:%M:%S.%f}"[:-3] + " (UTC)"
    others = [
        "GaugeLength",
        "Stop Distance (m)",
        "Fibre Length per Metre",
        "Tags",
        "PulseWidth[ns]",
        "SystemInfomation.Devices1.SerialNum",
    ]
    facts = dict.fromkeys(others, 1) | silixa_facts(block) | {"GPSTimeStamp": stamp, "CPUTimeStamp": stamp}
    with h5py.File(path, "w") as file:
        file.create_dataset("Acoustic", data=block.samples).attrs.update(
            {name: str(value) for name, value in facts.items()}
        )


def neubrex(path, block):
    stamp = f"{block.start:%Y-%m-%d %H:%M:%S.%f}"
    with h5py.File(path, "w") as file:
        file.create_dataset("Acoustic", data=block.samples).attrs.update(
            {
                "NEUBRESCOPE.DAS.Model": "test",
                "StartPosition": block.first_channel_m,
                "StopPosition": 0,
                "SpatialSamplingInterval": block.spacing_m,
                "GPSTimeStamp(UTC)": stamp,
                "CPUTimeStamp(UTC)": stamp,
                "TimeDecimationFilter": 0,
                "DistanceDecimationFilter": 0,
                "TimeSamplingInterval(seconds)": 1 / block.rate_hz,
                "StartStopPositionUnit": "m",
                "DataPhysicalUnit": "micro-strain/second",
            }
        )


def gdr(path, block):
    with h5py.File(path, "w") as file:
        file.create_dataset("DasRawData/RawData", data=block.samples).attrs["DasDimensions"] = ["time step", "locus"]
        file["DasRawData/DasTimeArray"] = nanoseconds(block)
        acquisition = file.create_group("DasMetadata/Interrogator/Acquisition")
        acquisition.attrs.update(
            SpatialSamplingInterval=str(block.spacing_m),
            SpatialSamplingIntervalUnit="meters",
            GaugeLength="10",
            GaugeLengthUnit="meters",
            UnitOfMeasure="NaN",
        )
        acquisition.parent.attrs["SerialNumber"] = "1"
        file["DasMetadata"].attrs.update(MetadataStandard="DAS-RCN v1.10", RawDataStandard="PRODML v2.2")


def tdms(path, block, segments=1, interleaved=True):
    def string(text):
        return struct.pack("<I", len(text)) + text.encode()

    since_s = (
        (block.start - datetime(1904, 1, 1, tzinfo=UTC)).days * 86400
        + block.start.hour * 3600
        + block.start.minute * 60
        + block.start.second
    )
    facts = [string(name) + struct.pack("<Id", 10, value) for name, value in silixa_facts(block).items()]
    facts.append(
        string("GPSTimeStamp") + struct.pack("<IQq", 0x44, (block.start.microsecond * 2**64 + 2**63) // 10**6, since_s)
    )
    kind = {"int16": 2, "float32": 9}[block.samples.dtype.name]
    with path.open("wb") as file:
        for part in np.array_split(block.samples, segments):
            meta = (
                struct.pack("<I", 2 + part.shape[1])
                + string("/")
                + struct.pack("<iI", -1, len(facts))
                + b"".join(facts)
            )
            meta += string("/'Measurement'") + struct.pack("<iI", -1, 0)
            meta += b"".join(
                string(f"/'Measurement'/'{k}'") + struct.pack("<IIIQI", 20, kind, 1, len(part), 0)
                for k in range(part.shape[1])
            )
            file.write(
                struct.pack("<4sIIQQ", b"TDSm", 14 | 32 * interleaved, 4713, len(meta) + part.nbytes, len(meta)) + meta
            )
            file.write((part if interleaved else part.T).tobytes())


def segy(path, block, endian="big", **fields):
    spec = segyio.spec()
    spec.endian = endian
    spec.format, spec.samples, spec.tracecount = (
        5,
        np.arange(len(block.samples)) * 1000 / block.rate_hz,
        block.layout.channels,
    )
    field, start = segyio.TraceField, block.start
    header = {
        field.YearDataRecorded: start.year,
        field.DayOfYear: start.timetuple().tm_yday,
        field.HourOfDay: start.hour,
        field.MinuteOfHour: start.minute,
        field.SecondOfMinute: start.second,
        field.TRACE_SAMPLE_INTERVAL: round(1e6 / block.rate_hz),
        field.TRACE_SAMPLE_COUNT: len(block.samples),
    } | {getattr(field, name): value for name, value in fields.items()}
    with segyio.create(path, spec) as file:
        for k, trace in enumerate(np.ascontiguousarray(block.samples.T, np.float32)):
            file.header[k], file.trace[k] = header, trace


def patch(block, unit="m", per_m=1.0, **attributes):
    import dascore

    coords = {"distance": block.layout.positions_m * per_m, "time": nanoseconds(block).astype("datetime64[ns]")}
    return (
        dascore.Patch(block.samples.T, coords, ("distance", "time"), attributes)
        .set_units(distance=unit)
        .update_attrs(**attributes)
    )


def dasdae(path, block, **options):
    with warnings.catch_warnings(action="ignore"):
        patch(block, **options).io.write(path, "DASDAE")


def h5_simple(path, block):
    with h5py.File(path, "w") as file:
        fill(file, {"raw": block.samples, "timestamp": seconds(block)})


def h5_bare(path, block):
    with h5py.File(path, "w") as file:
        file["site/strain"] = block.samples


def mat73(path, block):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("data", data=block.samples.T).attrs["MATLAB_class"] = np.bytes_("single")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
