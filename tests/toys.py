"""Small data sets with a known answer."""

import numpy as np

import hvdc_jax as hj

LABELS = ("normal", "a_sag", "b_sag")


def three_phase(per_class=12, samples=200, seed=0, aligned=True, labels=LABELS, rate=1000.0):
    """50 Hz currents in A that sum to zero. In each faulty class, one phase is weak."""
    rng = np.random.default_rng(seed)
    targets = np.arange(per_class * len(labels)) % len(labels)
    time = np.arange(samples) / rate
    start = np.zeros(len(targets)) if aligned else rng.uniform(0, 2 * np.pi, len(targets))
    angles = 2 * np.pi * 50 * time[:, None] - 2 * np.pi / 3 * np.arange(3) + start[:, None, None]
    gains = np.where(targets[:, None] == np.arange(1, 4), 0.6, 1.0) * rng.uniform(0.97, 1.03, (len(targets), 1))
    currents = gains[:, None] * np.sin(angles)
    currents += rng.normal(0, 0.02, currents.shape) - currents.mean(axis=2, keepdims=True)
    return hj.Dataset.from_arrays(currents, np.array(labels)[targets], rate, ("Ia", "Ib", "Ic"), "A")


def recording(data, row, **changes):
    """One record as a recording."""
    fields = {
        "values": data.signals[row].astype(float),
        "channels": data.channels,
        "units": data.units,
    } | changes
    return hj.Recording(**{"time": np.arange(len(fields["values"])) / data.sample_rate} | fields)


def write_csv(path, values, rate=1000.0, names=("Ia (A)", "Ib (A)", "Ic (A)")):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = np.column_stack([np.arange(len(values)) / rate, values])
    np.savetxt(path, table, "%.7g", ",", header=",".join(("time (s)", *names)), comments="")
    return path
