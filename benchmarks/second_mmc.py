"""A second simulator of the same converter, in NumPy, whose controllers `mmc_field` does not have.

It shares no code with the library's. One terminal stands on an ideal DC source. Its currents come from a nodal
solve, its diodes follow the sign of the last current, and it sorts its capacitors only now and then.
"""

import numpy as np

CONTROLLERS = ("open_loop", "resonant", "energy")
CHANNELS = ("Ia", "Ib", "Ic", "iap", "ibp", "icp", "ian", "ibn", "icn")
LABELS = ("a_upper", "b_upper", "c_upper", "a_lower", "b_lower", "c_lower", "normal")
SAMPLE_RATE = 25_000

_N, _C, _L, _R, _LT, _RT, _VDC, _PEAK = 9, 1e-3, 0.05, 1.0, 0.0347, 0.5, 400e3, 220e3 * np.sqrt(2 / 3)
_OMEGA, _STEP, _STEPS_PER_SAMPLE, _SETTLING = 100 * np.pi, 1e-5, 4, 0.3


def _slopes_per_volt() -> np.ndarray:
    """Maps six arm drives and three source voltages to the arm currents' slopes."""
    # Unknowns: six slopes, three mid-point potentials, the star point's.
    eye, zero, ones = np.eye(3), np.zeros((3, 3)), np.ones((3, 1))
    system = np.block(
        [
            [_L * eye, zero, eye, 0 * ones],
            [zero, _L * eye, -eye, 0 * ones],
            [-_LT * eye, _LT * eye, eye, -ones],
            [ones.T, -ones.T, 0 * ones.T, np.zeros((1, 1))],
        ]
    )
    return np.linalg.inv(system)[:6, :9]


def simulate(controller: str, per_class: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[record, time, channel] kA over 0.1 s with 5 A of noise, the labels, and the open switches."""
    rng, count = np.random.default_rng(seed), per_class * len(LABELS)
    arm = np.arange(count) % len(LABELS)
    faulty = (np.arange(6)[:, None] == arm[:, None, None]) & (np.arange(_N) == rng.integers(_N, size=(count, 1, 1)))
    t1_open, onset = rng.random((count, 1, 1)) < 0.5, rng.uniform(0.03, 0.07, (count, 1, 1))
    power = rng.uniform(0.1, 1, (count, 1)) * rng.choice([-800e6, 800e6], (count, 1))
    phasor = (power - 1j * rng.uniform(-0.2, 0.2, (count, 1)) * 800e6) / (1.5 * _PEAK)
    turn = np.exp(1j * (rng.uniform(0, 2 * np.pi, (count, 1)) - 2 * np.pi / 3 * np.arange(3)))
    uses_carriers, sides, gains = rng.random((count, 1)) < 0.5, np.repeat([1, -1], 3), _slopes_per_volt()
    impedance = _RT + _R / 2 + 1j * _OMEGA * (_LT + _L / 2)

    current = power / _VDC / 3 + sides * np.tile((phasor * turn).real, 2) / 2
    voltage = np.full((count, 6, _N), _VDC / _N)
    resonator, stored, samples = np.zeros((count, 3), complex), np.full((count, 6), _VDC), []
    for step in range(-round(_SETTLING / _STEP), round(0.1 / _STEP) + 1):
        wave = turn * np.exp(1j * _OMEGA * step * _STEP)
        ac, leg = current[:, :3] - current[:, 3:], (current[:, :3] + current[:, 3:]) / 2
        if step % _STEPS_PER_SAMPLE == 0:
            samples += [np.hstack([ac, current])] * (step >= 0)
            emf, total = ((_PEAK + impedance * phasor) * wave).real, voltage.sum(axis=2)
            leg_drive, available = 3 * (power / _VDC / 3 - leg), _VDC
            if controller == "open_loop":  # The capacitors' ripple acts as a series capacitor.
                emf -= (1j * _N / (12 * _OMEGA * _C) * phasor * wave).real
            else:
                error = (phasor * wave).real - ac
                resonator += _STEPS_PER_SAMPLE * _STEP * 8000 * error * wave.conj()
                emf += 80 * error + (resonator * wave).real
            if controller == "energy":  # Each leg's energy is held by its DC current, and its balance at 50 Hz.
                stored += _STEPS_PER_SAMPLE * _STEP * 60 * (total - stored)
                lack, tilt = _VDC - (stored[:, :3] + stored[:, 3:]) / 2, stored[:, :3] - stored[:, 3:]
                leg_drive, available = 40 * (power / _VDC / 3 + 4e-3 * lack + 4e-3 * tilt * wave.real - leg), total
            wanted = _N * (_VDC / 2 - np.tile(leg_drive, 2) - sides * np.tile(emf, 2)) / available
            carrier = 2 * abs(step * _STEP * 1950 % 1 - 0.5)
            level = np.floor(wanted + np.where(uses_carriers, carrier, 0.5))
        if step % (5 * _STEPS_PER_SAMPLE) == 0:
            rank = (voltage * np.sign(current)[..., None]).argsort(axis=2).argsort(axis=2)
        gate, charging = rank < level[..., None], current[..., None] > 0
        inserted = np.where(faulty & (step * _STEP >= onset), np.where(t1_open, gate & charging, gate | charging), gate)
        drive = _VDC / 2 - (inserted * voltage).sum(axis=2) - _R * current
        current = current + _STEP * np.hstack([drive, _PEAK * wave.real + _RT * ac]) @ gains.T
        voltage += inserted * (current[..., None] * (_STEP / _C))
    signals = np.stack(samples, axis=1)
    switches = np.where(arm < 6, np.where(t1_open.ravel(), "T1", "T2"), "none")
    return (signals + rng.normal(0, 5, signals.shape)) / 1e3, np.array(LABELS)[arm], switches
