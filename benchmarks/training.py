"""Times each method's study beside its peer, on the same data and splits.

    python -m benchmarks.training softmax cnn ae_dnn drncnn fc rnn lstm

Ours runs whole, from an empty compilation cache, scoring included. The peer is timed on the first repeats of
a few proportions, and its time is scaled up by training records. Accuracy is compared on those same fits.
"""

import argparse
import functools
import multiprocessing
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import hvdc_jax as hj
from hvdc_jax.data.splits import repeated_splits
from hvdc_jax.runtime import usable_cores

TARGETS = {"softmax": 10, "ae_dnn": 20, "cnn": 2, "drncnn": 2, "fc": 1, "rnn": 1, "lstm": 1}
MMC_METHODS = ("softmax", "cnn", "ae_dnn")
SAMPLED_PROPORTIONS = (0.2, 0.5, 0.8)  # Their mean training size is that of all nine.
Fit = tuple[np.ndarray, np.ndarray, np.ndarray]  # Training signals, their targets, and test signals.


def logistic_regression(settings: dict[str, Any], fit: Fit) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    train, targets, test = fit
    model = LogisticRegression(C=np.inf, max_iter=settings["epochs"], tol=settings["tolerance"])
    return model.fit(train.reshape(len(train), -1), targets).predict(test.reshape(len(test), -1))


def pytorch(name: str, compiled: bool, settings: dict[str, Any], fit: Fit) -> np.ndarray:
    import torch

    from benchmarks import torch_peers

    train, targets, test = map(torch.from_numpy, fit)
    torch.manual_seed(0)
    if name == "ae_dnn":
        return torch_peers.ae_dnn(settings, train, targets.long(), test).numpy()
    return torch_peers.minibatch(name, compiled, settings, train, targets.long(), test).numpy()


def timed_peer(peer: Callable[..., np.ndarray], settings: dict[str, Any], fits: list[Fit], threads: int) -> Any:
    """Runs in a process of its own. Imports, and compilation of a short first fit, are not counted."""
    import threadpoolctl
    import torch

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    with threadpoolctl.threadpool_limits(threads):
        with warnings.catch_warnings(action="ignore"):  # One epoch does not converge.
            peer(settings | {"epochs": 1, "pretrain_epochs": 1}, fits[0])
        started = time.perf_counter()
        return [peer(settings, fit) for fit in fits], time.perf_counter() - started


def run_peer(peer: Callable[..., np.ndarray], settings: dict[str, Any], shares: list[list[Fit]]) -> Any:
    """Predictions and seconds, with the cores divided among a process for each share of the fits."""
    work = functools.partial(timed_peer, peer, settings, threads=usable_cores() // len(shares))
    with ProcessPoolExecutor(len(shares), multiprocessing.get_context("spawn")) as pool:
        parts = list(pool.map(work, shares))
    return [one for predictions, _ in parts for one in predictions], np.mean([seconds for _, seconds in parts])


def benchmark(name: str, data: hj.Dataset, config: Any, repeats: int) -> None:
    started = time.perf_counter()
    results = hj.sweep(data, name, config.test_proportions, repeats, settings=config.settings.to_dict(), progress=False)
    ours, table = time.perf_counter() - started, results.table
    print(f"{name}: {len(table)} fits in {ours:.1f} s, {table['epochs'].mean():.0f} epochs on average", flush=True)

    settings = results.config["settings"][name]
    sampled = [share for share in SAMPLED_PROPORTIONS if share in config.test_proportions]
    sampled = [0.5] if name == "ae_dnn" else sampled  # One of the peer's fits takes minutes.
    by_repeat = list(zip(*(repeated_splits(data, share, usable_cores(), 0) for share in sampled), strict=True))
    peers = (
        {"scikit-learn": logistic_regression}
        if name == "softmax"
        else {"PyTorch": functools.partial(pytorch, name, False)}
    )
    if name in ("cnn", "drncnn"):
        peers["PyTorch compiled"] = functools.partial(pytorch, name, True)
    for label, peer in peers.items():
        for layout, chosen in {"looped on all cores": by_repeat[:1], "a process per core": by_repeat}.items():
            shares = [
                [(data.signals[s.train], data.targets[s.train], data.signals[s.test]) for s in own] for own in chosen
            ]
            predictions, seconds = run_peer(peer, settings, shares)
            splits = [split for own in chosen for split in own]
            theirs = seconds * table["train_records"].sum() / sum(len(split.train) for split in splits)
            accuracy = np.mean([np.mean(p == data.targets[s.test]) for p, s in zip(predictions, splits, strict=True)])
            same = table[table["test_proportion"].isin(sampled) & (table["repeat"] < len(chosen))]
            print(
                f"  {label}, {layout}: {theirs:.0f} s from {len(splits)} fits, {theirs / ours:.1f}x"
                f" (target {TARGETS[name]}x); accuracy {accuracy:.4f}, ours {same['accuracy'].mean():.4f}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("methods", nargs="+", choices=TARGETS)
    parser.add_argument("--repeats", type=int, default=20)
    arguments = parser.parse_args()
    hj.configure(cache=False)
    simulate = functools.cache(hj.simulate)
    for name in arguments.methods:
        config = hj.load_config("mmc_paper" if name in MMC_METHODS else "dc_filter_paper")
        benchmark(name, simulate(config.plant), config, arguments.repeats)


if __name__ == "__main__":
    main()
