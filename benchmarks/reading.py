"""Reading speed beside the `comtrade` package and pandas, on the same files.

    python -m benchmarks.reading [--megabytes=100] [--public=FOLDER]

Each peer is timed up to the same result, a float64 array of all channels. Times are the best of a few runs.
"""

import logging
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import comtrade
import numpy as np
import pandas as pd
from absl import app, flags

from hvdc_jax.formats.read import read_recording
from tests.formats import writers

_MEGABYTES = flags.DEFINE_float("megabytes", 100, "Size of the large files.")
_PUBLIC = flags.DEFINE_string("public", None, "A folder with comtrade-expected.csv and the files it lists.")

Case = tuple[str, Path, str, Callable[[], object]]  # What it is, the file, the peer's name, the peer.


def _comtrade(name: str, path: Path, encoding: str = "utf-8") -> Case:
    settings = {"use_numpy_arrays": True, "use_double_precision": True, "ignore_warnings": True}
    return (
        name,
        path,
        "comtrade",
        lambda: np.array(comtrade.load(str(path), encoding=encoding, **settings).analog),
    )


def _generated(folder: Path, megabytes: float) -> Iterator[Case]:
    rng = np.random.default_rng(0)

    def noise(bytes_per_row: float, channels: int, size: float = megabytes) -> np.ndarray:
        return rng.normal(size=(int(size * 1e6 / bytes_per_row), channels))

    for data_type, bytes_per_row in [("BINARY", 58), ("FLOAT32", 106), ("ASCII", 170)]:
        counts = (3000 * noise(bytes_per_row, 24)).round()
        states = rng.integers(2, size=(len(counts), 16))
        path = writers.write_comtrade(folder / "record.cfg", counts, data_type, states)
        yield _comtrade(f"COMTRADE {data_type}, {megabytes:g} MB", path)
    header = ",".join(["time", *(f"I{k} (A)" for k in range(10))])
    text = writers.write_csv(folder / "record.csv", noise(128, 10), header=header)
    yield f"CSV, {megabytes:g} MB", text, "pandas", lambda: pd.read_csv(text).to_numpy()
    values = noise(2 * 264, 20)
    run = writers.write_pscad(folder / "run.inf", np.arange(len(values)) / 1e4, values)
    parts = sorted(folder.glob("run_*.out"))
    yield (
        f"PSCAD, {megabytes:g} MB",
        run,
        "pandas",
        lambda: np.hstack([pd.read_csv(part, sep=r"\s+", header=None).to_numpy() for part in parts]),
    )
    book = folder / "record.xlsx"
    frame = pd.DataFrame(noise(130, 10, megabytes / 100)).add_prefix("I")
    frame.assign(time=np.arange(len(frame)) / 1e3).to_excel(book, index=False)
    yield (
        f"Excel, {megabytes / 100:g} MB",
        book,
        "pandas",
        lambda: pd.read_excel(book, engine="openpyxl").to_numpy(),
    )


def _public(folder: Path) -> Iterator[Case]:
    for row in pd.read_csv(folder / "comtrade-expected.csv").to_dict("records"):
        yield _comtrade(Path(row["file"]).name[-28:], folder / row["file"], row["encoding"])


def _seconds(read: Callable[[], object]) -> float:
    first = timeit.timeit(read, number=1)
    return min([first, *timeit.repeat(read, number=1, repeat=min(20, int(3 / first)))])


def _compare(name: str, path: Path, peer_name: str, peer: Callable[[], object]) -> None:
    ours = _seconds(lambda: read_recording(path))
    try:
        theirs = _seconds(peer)
    except ValueError:
        print(f"| {name} | {1e3 * ours:.1f} | {peer_name} | fails | |", flush=True)
    else:
        print(
            f"| {name} | {1e3 * ours:.1f} | {peer_name} | {1e3 * theirs:.1f} | {theirs / ours:.2f} |",
            flush=True,
        )


def main(_: list[str]) -> None:
    logging.getLogger("hvdc_jax").setLevel(logging.ERROR)
    print("| file | hvdc_jax, ms | peer | peer, ms | speed-up |\n|---|---|---|---|---|")
    for case in _public(Path(_PUBLIC.value)) if _PUBLIC.value else ():
        _compare(*case)
    for megabytes in (_MEGABYTES.value / 100, _MEGABYTES.value):
        with tempfile.TemporaryDirectory() as folder:
            for case in _generated(Path(folder), megabytes):
                _compare(*case)


if __name__ == "__main__":
    app.run(main)
