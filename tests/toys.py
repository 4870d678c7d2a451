"""Small data sets with a known answer."""

import hashlib

import numpy as np

import hvdc_jax as hj
from hvdc_jax.data.mmc_names import ARM_LABELS, CURRENTS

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


def arm_currents(per_class=12, samples=80, seed=0, labels=("normal", "a_upper", "b_lower"), rate=1000.0, onset=0.035):
    """An MMC's nine currents in kA, at any load and phase. From about `onset`, a faulty arm's loses one sign."""
    rng = np.random.default_rng(seed)
    names = np.resize(labels, per_class * len(labels))
    time, count = np.arange(samples) / rate, len(names)
    angles = 2 * np.pi * (50 * time[:, None] - np.arange(3) / 3 + rng.random((count, 1, 1)))
    load = rng.uniform(0.5, 1, (count, 1, 1)) * rng.choice([-1, 1], (count, 1, 1))
    ac = 2 * load * np.cos(angles)
    arms = np.concatenate([0.45 * load + ac / 2, 0.45 * load - ac / 2], axis=2)
    facts = []
    for record, name in zip(arms, names, strict=True):
        switch, start = rng.choice(["T1", "T2"]), onset + rng.uniform(0, 0.01)
        if name in ARM_LABELS:
            arm = ARM_LABELS.index(name)
            lost = record[:, arm] * (time >= start) * ((record[:, arm] > 0) == (switch == "T2"))
            record[:, [arm % 3, arm % 3 + 3]] -= lost[:, None]  # Through the whole leg, as Kirchhoff demands.
            facts.append({"switch": switch, "onset": start, "first_exposure": time[np.argmax(lost != 0)]})
        else:
            facts.append({"switch": "none"})
    currents = np.concatenate([ac, arms], axis=2) + rng.normal(0, 0.005, (count, samples, 9))
    return hj.Dataset.from_arrays(currents, names, rate, CURRENTS, "kA", meta=facts)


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


def renew_checksum(path):
    """Makes a data set's header fit again after an edit, as docs/files.md describes it."""
    rest = path.read_bytes()[512:]
    header = f"hvdc_jax data set\nSHA-256 from byte 512 on: {hashlib.sha256(rest).hexdigest()}\n"
    path.write_bytes(header.encode().ljust(512, b"\0") + rest)
