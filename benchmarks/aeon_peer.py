"""aeon's classifiers, for the other benchmarks. It runs in an environment that has aeon, and PyTorch for Hydra.

    python benchmarks/aeon_peer.py SPLITS.npz PREDICTIONS.npz [NAME ...]

The first file holds `test` signals, and `train_K` signals with `labels_K` for K from 0. The second gets the predictions
`NAME_K`. Standard output gets a line for each run: the fit's seconds on the clock and of the
processor, and then the prediction's.
"""

import os
import sys
import time

import numpy as np
from aeon.classification import convolution_based

_AT_ONCE = 600  # MultiRocket makes 50,000 features of each record.


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def main(source: str, target: str, *names: str) -> None:
    splits, outputs = np.load(source), {}
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else -1
    test = np.ascontiguousarray(splits["test"].swapaxes(1, 2))
    for k in range(sum(name.startswith("train_") for name in splits)):
        train, labels = np.ascontiguousarray(splits[f"train_{k}"].swapaxes(1, 2)), splits[f"labels_{k}"]
        for name in names or ("MiniRocket", "MultiRocket"):
            started = clocks()
            model = getattr(convolution_based, f"{name}Classifier")(random_state=k, n_jobs=cores).fit(train, labels)
            fitted = clocks()
            parts = [model.predict(test[first : first + _AT_ONCE]) for first in range(0, len(test), _AT_ONCE)]
            outputs[f"{name}_{k}"] = np.concatenate(parts)
            print(*(fitted - started), *(clocks() - fitted))
    np.savez(target, **outputs)


if __name__ == "__main__":
    main(*sys.argv[1:])
