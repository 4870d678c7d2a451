"""Small writers that follow each format's documentation, for tests and benchmarks."""

import numpy as np
from matio.utils.matclass import MatlabOpaque

BINARY_TYPES = {"BINARY": "<i2", "BINARY32": "<i4", "FLOAT32": "<f4"}


def write_comtrade(
    path,
    counts,
    data_type="BINARY",
    states=None,
    rates=None,
    stamps=None,
    channel="{n},I{n},,,A,0.5,1,0,-32767,32767,1,1,P",
    revision=",2013",
    trigger="00.000000",
):
    """Writes [time, channel] counts as a .cfg and .dat, or as a .cff. Values are 0.5 * count + 1."""
    samples, analog = counts.shape
    states = np.zeros((samples, 0), int) if states is None else states
    status = states.shape[1]
    rates = [(1000, samples)] if rates is None else rates
    stamps = np.arange(samples) * 1000 if stamps is None else stamps
    lines = [f"station,device{revision}", f"{analog + status},{analog}A,{status}D"]
    lines += [channel.format(n=n + 1) for n in range(analog)]
    lines += [f"{n + 1},S{n + 1},,,0" for n in range(status)]
    lines += ["50", str(len(rates) if rates[0][0] else 0), *(f"{rate},{last}" for rate, last in rates)]
    lines += ["02/03/2024,10:00:00.000000", f"02/03/2024,10:00:{trigger}", data_type]
    header = "\r\n".join(lines + (["1", "0,0", "0,0", ""] if revision else [""])).encode()
    numbers = np.arange(1, samples + 1)
    if data_type == "ASCII":
        rows = np.column_stack([numbers, stamps, counts, states]).astype(np.int64).tolist()
        data = "".join(",".join(map(str, row)) + "\r\n" for row in rows).encode()
    else:
        words = np.zeros((samples, -(-status // 16)), "<u2")
        for bit in range(status):
            words[:, bit // 16] |= (states[:, bit] << bit % 16).astype("<u2")
        fields = [numbers[:, None].astype("<u4"), stamps[:, None].astype("<u4")]
        fields += [np.ascontiguousarray(counts, BINARY_TYPES[data_type]), words]
        data = np.hstack([field.view(np.uint8) for field in fields]).tobytes()
    if path.suffix == ".cff":
        marker = f"--- file type: DAT {data_type}: {len(data)} ---\r\n".encode()
        path.write_bytes(b"--- file type: CFG ---\r\n" + header + marker + data)
    else:
        path.write_bytes(header)
        path.with_suffix(".dat").write_bytes(data)
    return path


def write_pscad(path, time, values):
    """Writes a .inf and its .out parts. The channels are V1, V2 ... in kV."""
    channels = range(1, values.shape[1] + 1)
    line = 'PGB({0})  Output  Desc="V{0}"  Group="Main"  Max=2.0  Min=-2.0  Units="kV"\n'
    path.write_text("".join(map(line.format, channels)))
    for part, first in enumerate(range(0, values.shape[1], 10), 1):
        table = np.column_stack([time, values[:, first : first + 10]])
        np.savetxt(path.with_name(f"{path.stem}_{part:02}.out"), table, "%23.14E", header=" ", comments="")
    return path


def write_csv(path, values, rate=1000, header="time,Ia (A),Ib (A)"):
    """Writes [time, channel] values beside their times."""
    path.parent.mkdir(parents=True, exist_ok=True)
    table = np.column_stack([np.arange(len(values)) / rate, values])
    np.savetxt(path, table, "%.9g", ",", header=header, comments="")
    return path


def cell(*items):
    array = np.empty((1, len(items)), object)
    for k, item in enumerate(items):
        array[0, k] = item
    return array


def struct(**fields):
    array = np.empty((1, 1), [(name, object) for name in fields])
    for name, value in fields.items():
        array[name][0, 0] = np.array([value]) if isinstance(value, str) else value
    return array


def matlab_object(classname, **properties):
    return MatlabOpaque({k: np.array([v]) if isinstance(v, str) else v for k, v in properties.items()}, classname)


def timeseries(values, time, name="", unit="", time_unit="seconds", to_file=False):
    """As MATLAB stores one. `time` is a vector, or (start, step). A To File block puts the values elsewhere."""
    empty = np.empty((0, 0))
    about = {"Time_": empty, "Start_": empty, "Increment_": empty, "Units": time_unit}
    if isinstance(time, tuple):
        length = float(values.shape[0 if values.ndim == 2 else -1])
        about |= {"Start_": np.array([[time[0]]]), "Increment_": np.array([[time[1]]]), "Length": np.array([[length]])}
    else:
        about["Time_"] = time[:, None]
    return matlab_object(
        "timeseries",
        Name=name,
        Data_=empty if to_file else values,
        Time_=empty,
        Storage_=matlab_object("tsdata.StreamingStorage", Data=values.T) if to_file else empty,
        TimeInfo=matlab_object("tsdata.timemetadata", **about),
        DataInfo=matlab_object("tsdata.datametadata", Units=unit),
    )


def simulation_output(time, values):
    """Simulink's `out`, with two signals in `logsout` and one from a To Workspace block: Ia, Gain and Udc."""

    def signal(name, series):
        block = matlab_object("Simulink.SimulationData.BlockPath", path=cell(np.array(["model/Gain"])))
        return matlab_object("Simulink.SimulationData.Signal", Name=name, BlockPath=block, Values=series)

    step = time[1] - time[0]
    elements = cell(
        signal("Ia", timeseries(values[:, :1], (time[0], step), unit="kA")),
        signal("", timeseries(values[None, None, :, 1], (1e3 * time[0], 1e3 * step), time_unit="milliseconds")),
    )
    storage = matlab_object("Simulink.SimulationData.Storage.RamDatasetStorage", Elements=elements)
    logs = matlab_object("Simulink.SimulationData.Dataset", Name="logsout", Storage=storage)
    data = struct(logsout=logs, Udc=timeseries(values[:, 2:], time), tout=time[:, None])
    return {"out": matlab_object("Simulink.SimulationOutput", Data=data)}


def write_tdms(path, channels, groups=("Bay",), **properties):
    """Writes waveforms at 1 kHz in A, unless the properties say otherwise."""
    import nptdms

    properties = properties or {"wf_increment": 0.001, "unit_string": "A"}
    with nptdms.TdmsWriter(path) as writer:
        writer.write_segment(
            [nptdms.ChannelObject(g, name, np.array(own), properties) for g in groups for name, own in channels.items()]
        )
    return path


def write_mdf(path, time, values, version="4.10", **about):
    """Writes the channels I1, I2 ... in A."""
    import asammdf

    with asammdf.MDF(version=version) as file:
        file.append([asammdf.Signal(own, time, "A", f"I{k}", **about) for k, own in enumerate(values.T.copy(), 1)])
        file.save(path, overwrite=True)
    return path
