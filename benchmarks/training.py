"""Each method's study beside its peer, on the same data and splits.

Ours runs whole, from an empty compilation cache, scoring included. The peer is timed on the first repeats of
a few proportions, and its time is scaled up by training records. Accuracy is compared on those same fits.
"""

import functools
import multiprocessing
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import numpy as np

import hvdc_jax as hj
from benchmarks.measure import Options, Row, measured, operations
from hvdc_jax.data.splits import repeated_splits
from hvdc_jax.methods import table
from hvdc_jax.runtime import usable_cores

TARGETS = {"softmax": 10, "ae_dnn": 20, "cnn": 2, "drncnn": 2, "fc": 1, "rnn": 1, "lstm": 1}
STACKED_TARGETS = 5, 2  # On a GPU, against a loop and against `torch.func.vmap`.
MOST_LOST = 0.01  # Of accuracy, which is about what the few sampled fits scatter by.
MMC_METHODS = ("softmax", "cnn", "ae_dnn")
SAMPLED_PROPORTIONS = (0.2, 0.5, 0.8)  # Their mean training size is that of all nine.
Fit = tuple[np.ndarray, np.ndarray, np.ndarray]  # Training signals, their targets, and test signals.


def logistic_regression(settings: dict[str, Any], fits: list[Fit]) -> list[np.ndarray]:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=np.inf, max_iter=settings["epochs"], tol=settings["tolerance"])
    return [model.fit(x.reshape(len(x), -1), y).predict(test.reshape(len(test), -1)) for x, y, test in fits]


def pytorch(name: str, mode: str, device: str, settings: dict[str, Any], fits: list[Fit]) -> list[np.ndarray]:
    """`mode` is "eager", "compiled" or "stacked"."""
    import torch

    from benchmarks import torch_peers

    torch.manual_seed(0)
    placed = [[torch.as_tensor(part, device=device) for part in (x, y.astype(np.int64), test)] for x, y, test in fits]
    if mode == "stacked":
        return [one.cpu().numpy() for one in torch_peers.stacked(name, settings, placed)]
    fit = torch_peers.ae_dnn if name == "ae_dnn" else functools.partial(torch_peers.minibatch, name, mode == "compiled")
    return [fit(settings, *one).cpu().numpy() for one in placed]


def timed_peer(peer: Callable[..., Any], settings: dict[str, Any], fits: list[Fit], threads: int) -> Any:
    """Runs in a process of its own. Imports, and compilation of a short first fit, are not counted."""
    import threadpoolctl
    import torch

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    with threadpoolctl.threadpool_limits(threads):
        with warnings.catch_warnings(action="ignore"):  # One epoch does not converge.
            peer(settings | {"epochs": 1, "pretrain_epochs": 1}, fits[:1])
        started = time.perf_counter()
        return peer(settings, fits), time.perf_counter() - started


def run_peer(peer: Callable[..., Any], settings: dict[str, Any], shares: list[list[Fit]]) -> Any:
    """Predictions and seconds, with the cores divided among a process for each share of the fits."""
    work = functools.partial(timed_peer, peer, settings, threads=usable_cores() // len(shares))
    with ProcessPoolExecutor(len(shares), multiprocessing.get_context("spawn")) as pool:
        parts = list(pool.map(work, shares))
    return [one for predictions, _ in parts for one in predictions], np.mean([seconds for _, seconds in parts])


def study_operations(name: str, results: hj.Results) -> float:
    """The arithmetic of all fits and their scoring. For the row-space methods, only the large products count."""
    method, fits = table.resolve(name, results.config["settings"][name]), results.table
    (records, samples, channels), classes = results.data.signals.shape, len(results.data.classes)
    rows, epochs, settings = fits["train_records"].astype(float), fits["epochs"], method.settings
    if method.prepare:
        features, width = samples * channels, settings.get("hidden", (classes,))[0]
        # An SCG step takes a gradient and a Hessian-vector product: four products in the row space, eight in a decoder.
        steps = 4 * epochs * rows**2 * width + 8 * settings.get("pretrain_epochs", 0) * rows * features * width
        return 2 * (records**2 * features / 2 + (5 * rows**3 + steps + (rows + records) * features * width).sum())
    samples //= method.preprocessing.decimation
    length, network = method.preprocessing.length(samples), method.network(classes)
    batch = jax.ShapeDtypeStruct((settings["batch_size"], length, channels), np.float32)
    variables = jax.eval_shape(network.init, jax.random.key(0), batch)

    def total(params: Any, state: Any, x: jax.Array) -> jax.Array:
        return network.apply(state | {"params": params}, x, train=True, mutable=["batch_stats"])[0].sum()

    forward, step = (operations(one, variables["params"], variables, batch) for one in (total, jax.grad(total)))
    steps = epochs * np.ceil(rows * method.preprocessing.copies(samples) / len(batch))
    return (steps * step + records * -(-samples // length) * forward / len(batch)).sum()


def rows(name: str, options: Options, stacked: bool = False) -> Iterator[Row]:
    """With `stacked`, one proportion runs beside PyTorch's loop and its `torch.func.vmap` of all repeats."""
    config = hj.load_config("mmc_paper" if name in MMC_METHODS else "dc_filter_paper")
    data, settings, proportions = hj.simulate(config.plant), config.settings.to_dict(), config.test_proportions
    sampled = [share for share in SAMPLED_PROPORTIONS if share in proportions]
    if name == "ae_dnn" or options.short or stacked:
        sampled = sampled[len(sampled) // 2 :][:1]  # One of the autoencoder's peer's fits takes minutes.
    if stacked:
        settings["all"]["max_correlation"] = 1.0  # Stacked networks need the same channels.
    with measured() as usage:
        run = sampled if options.short or stacked else proportions
        results = hj.sweep(data, name, run, options.repeats, settings=settings, progress=False)
    usage.operations, ours, on_cpu = study_operations(name, results), results.table, jax.default_backend() == "cpu"

    # Each peer with its target, and how many processes run how many repeats each.
    torch = functools.partial(functools.partial, pytorch, name)
    device, target = "cpu" if on_cpu else "cuda", STACKED_TARGETS[0] * (not on_cpu) if stacked else TARGETS[name]
    peers = {"scikit-learn": logistic_regression} if name == "softmax" else {"PyTorch": torch("eager", device)}
    if name in ("cnn", "drncnn") and not options.short:
        peers["PyTorch compiled"] = torch("compiled", device)
    plans = [(f"{label}, looped", peer, target, 1, 1) for label, peer in peers.items()]
    if stacked:
        plans.append(("PyTorch, vmap", torch("stacked", device), STACKED_TARGETS[1] * (not on_cpu), 1, options.repeats))
    elif on_cpu and name != "ae_dnn" and not options.short:
        processes = min(usable_cores(), options.repeats)
        plans += [(f"{label}, a process per core", peer, 0, processes, 1) for label, peer in peers.items()]

    for label, peer, target, processes, repeats in plans:
        by_share = [repeated_splits(data, share, processes * repeats, 0) for share in sampled]
        chosen = [[split for own in by_share for split in own[k::processes]] for k in range(processes)]
        shares = [[(data.signals[s.train], data.targets[s.train], data.signals[s.test]) for s in own] for own in chosen]
        predictions, seconds = run_peer(peer, results.config["settings"][name], shares)
        splits = [split for own in chosen for split in own]
        seconds *= ours["train_records"].sum() / sum(len(split.train) for split in splits)
        theirs = np.mean([np.mean(p == data.targets[s.test]) for p, s in zip(predictions, splits, strict=True)])
        same = ours[ours["test_proportion"].isin(sampled) & (ours["repeat"] < processes * repeats)]["accuracy"].mean()
        check = f"accuracy {same:.4f}, peer {theirs:.4f}, on {len(splits)} fit(s)"
        yield Row(f"{name}, {len(ours)} fits", usage, label, seconds, target, same >= theirs - MOST_LOST, check)
