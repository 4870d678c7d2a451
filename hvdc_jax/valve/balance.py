"""Charge balance: a capacitor's voltage rises by the charge that its commands let in, over its capacitance.

What is left is the stray charge. It grows while the arm's current is negative under an open T1, and while it is
positive under an open T2. A sub-module that is bypassed behind its controller's back takes no charge at all.

`fit_cycle` regresses one cycle's voltages on the commanded charge. `learn` gathers such fits into what is known of the
valve, and `follow` adds up the stray charge sample by sample, in a CUSUM test for each way of failing. All three are
pure. Voltages and currents are in any unit, time is in samples, and arrays are [arm, place] unless stated.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

HYPOTHESES = ("T1", "T2", "bypass")
NOT_RAISED = -1
LEAST_LEVEL = 0.2  # Of its arm's voltage. A lower reading is not that of a working capacitor.

_LAGS = 3  # A recorder's commands may be a sample early, in step, or a sample late.
_LEAST_EXPLAINED = 2.0  # The variance that a fit must explain, over that which it leaves.
_MOST_MISFIT = 9.0  # Times the usual variance that a fit leaves.
_FINEST_NOISE = 2e-4  # Of the voltage. Simulated ones have none.
_ELASTANCE_RANGE = (0.5, 2.5)  # Times the arm's median.
_SPREAD = 0.07  # Of an arm's elastances, as a standard deviation, before any is measured.
_SAMPLES_PER_ERROR = 30.0  # A fit's errors are alike for about so long.
_MEMORY = 0.97  # The weight left to older cycles after each new one.
_GROWTH = 1.5  # Of the variance after a cycle that was left out, so that a lasting change is soon learned.

_LEAST_THRESHOLD, _MOST_THRESHOLD = 0.007, 0.05  # Of the rated charge. With a worse fit, commands are of no use.
_THRESHOLD_OVER_NOISE = 6.0
_SMOOTHING = 0.25  # The newest sample's weight in the moving average of the stray charge.
_SPIKE = 5.0  # Times the noise. Past that and the current's own effect, a step is the sensor's.
_STUCK_SAMPLES = 3
_MOST_AT_ONCE, _MOST_SHARE_AT_ONCE = 3, 0.02  # Of an arm's sub-modules, that fail at the same instant.
# A CUSUM test takes off a share of what its fault would add, so that a sound sub-module's sum stays near zero.
_ALLOWANCE = (0.2, 0.15, 0.5)
_LEAST_DOUBT, _DOUBT_OVER_ERROR = 0.005, 2.5  # It also takes off the doubt about the commanded charge,
# and these shares of the threshold in each cycle, and whenever the current turns: each turn leaves some noise behind.
_LEAK, _LEAK_PER_TURN = 0.02, 0.015
_DEAD_BAND = 0.015  # Of the rated charge in a cycle. A weaker current does not count as turned.


class CycleFit(NamedTuple):
    """One cycle's least-squares fit. Where `is_good` is false, the other fields of a sub-module mean nothing."""

    elastance: jax.Array  # The voltage that a unit of current adds in one sample. Negative for a reversed sensor.
    information: jax.Array  # The sum of squares of the commanded charge.
    is_good: jax.Array
    offset: jax.Array  # [arm, 1]: of the current sensor. This and the next two are NaN for an arm without a good fit.
    typical_elastance: jax.Array  # [arm, 1]
    variance: jax.Array  # [arm, 1]: that the fits leave.
    level: jax.Array  # [arm, 1]: the capacitors' voltage.


class Knowledge(NamedTuple):
    """What the cycles so far tell of the valve."""

    agreement: jax.Array  # [2, lag]: the sums of dv g i and of (g i)^2, for each timing of the commands g.
    information: jax.Array
    weighted_elastance: jax.Array
    arm_cycles: jax.Array  # [arm, 1]: the weight of the cycles that the next four rest on.
    offset: jax.Array  # [arm, 1], as are the rest.
    typical_elastance: jax.Array
    variance: jax.Array
    level: jax.Array

    @classmethod
    def none(cls, shape: tuple[int, ...]) -> "Knowledge":
        each, by_arm = jnp.zeros(shape), jnp.zeros((shape[0], 1))
        return cls(jnp.zeros((2, _LAGS)), each, each, *[by_arm] * 5)

    @property
    def lag(self) -> jax.Array:
        """[lag]: 1 for the timing that explains the voltages best."""
        products, squares = self.agreement
        return jax.nn.one_hot(jnp.argmax(products**2 / jnp.maximum(squares, 1e-30)), _LAGS)

    @property
    def threshold(self) -> jax.Array:
        """[arm, 1]: the stray charge, as a voltage, that raises an alarm. Infinite where commands tell nothing yet."""
        least = jnp.maximum(_LEAST_THRESHOLD * self.level, _THRESHOLD_OVER_NOISE * jnp.sqrt(self.variance))
        return jnp.where((self.arm_cycles > 0) & (least < _MOST_THRESHOLD * self.level), least, jnp.inf)

    def elastance(self) -> tuple[jax.Array, jax.Array]:
        """Each capacitor's, drawn towards its arm's while little is known, and the share by which it may be wrong."""
        prior = _SAMPLES_PER_ERROR * self.variance / jnp.maximum((_SPREAD * self.typical_elastance) ** 2, 1e-30) + 1e-30
        total = self.information + prior
        doubt = _LEAST_DOUBT + _DOUBT_OVER_ERROR * _SPREAD * jnp.sqrt(prior / total)
        return (self.weighted_elastance + prior * self.typical_elastance) / total, doubt


class Tracking(NamedTuple):
    """The tests' state after the last sample. The last five fields are [hypothesis, arm, place]."""

    sample: jax.Array  # The number of the next.
    current: jax.Array  # [arm, 1]
    smooth_current: jax.Array  # [arm, 1]
    is_charging: jax.Array  # [arm, 1]
    voltage: jax.Array
    commands: tuple[jax.Array, jax.Array]  # The last two.
    unchanged: jax.Array  # For how many samples the voltage has been just the same.
    stray: jax.Array  # Smoothed, in the last sample.
    sums: jax.Array  # Over the threshold, so that 1 raises an alarm.
    peaks: jax.Array  # Their highest so far.
    reach: jax.Array  # What they would be, had the sub-module failed so from the start.
    onset: jax.Array  # The last sample at which the sum was 0, before its alarm.
    raised: jax.Array  # The sample that raised the alarm, or NOT_RAISED.

    @classmethod
    def start(cls, shape: tuple[int, ...]) -> "Tracking":
        each, by_arm, tests = jnp.zeros(shape), jnp.zeros((shape[0], 1)), jnp.zeros((len(HYPOTHESES), *shape))
        never = jnp.full(tests.shape, NOT_RAISED, jnp.int32)
        missing = each + jnp.nan
        return cls(
            jnp.int32(0),
            by_arm,
            by_arm,
            by_arm > 0,
            missing,
            (each, each),
            each,
            each,
            tests,
            tests,
            tests,
            never,
            never,
        )


def fit_cycle(lag: jax.Array, currents: jax.Array, voltages: jax.Array, commands: jax.Array) -> CycleFit:
    """Regresses [time, arm, place] voltages on the commanded charge, and on the time inserted for the sensor's offset.

    Args:
        lag: As `Knowledge.lag` gives it.
        currents: [time, arm, 1].
        voltages: A sub-module with a NaN among these or its commands gets no good fit.
        commands: 1 while a sub-module is commanded in.
    """
    chex.assert_equal_shape([voltages, commands])
    chex.assert_shape(currents, (*voltages.shape[:2], 1))
    inserted = _chosen(lag, _timings(commands))
    charge, time = _running_sums(inserted * _between_samples(currents), inserted)
    level = voltages.mean(axis=0)
    charge, time, voltage = (values - values.mean(axis=0) for values in (charge, time, voltages[2:] - level))
    qq, qt, tt, qv, tv, vv = (
        jnp.sum(first * second, axis=0)
        for first, second in [
            (charge, charge),
            (charge, time),
            (time, time),
            (charge, voltage),
            (time, voltage),
            (voltage, voltage),
        ]
    )
    # First each sub-module by itself, to find those that follow their commands.
    determinant = qq * tt - qt**2
    elastance, drift = (qv * tt - tv * qt) / determinant, (tv * qq - qv * qt) / determinant
    explained = elastance * qv + drift * tv
    variance = jnp.maximum((vv - explained) / len(voltage), (_FINEST_NOISE * level) ** 2)
    shows = explained > _LEAST_EXPLAINED * variance * len(voltage)
    misfit = variance / level**2
    is_good = shows & (misfit < _MOST_MISFIT * jnp.nanmedian(jnp.where(shows, misfit, jnp.nan)))
    share = elastance / _arm_median(elastance, is_good)
    is_good &= (share > _ELASTANCE_RANGE[0]) & (share < _ELASTANCE_RANGE[1])
    # Then with the one offset that an arm's sub-modules share.
    offset = _arm_median(-drift / elastance, is_good)
    information = qq - 2 * offset * qt + offset**2 * tt
    elastance = (qv - offset * tv) / information
    variance = jnp.maximum((vv - elastance**2 * information) / len(voltage), (_FINEST_NOISE * level) ** 2)
    typical = (_arm_median(values, is_good) for values in (elastance, variance, level))
    return CycleFit(elastance, information, is_good, offset, *typical)


def learn(
    known: Knowledge, currents: jax.Array, voltages: jax.Array, commands: jax.Array
) -> tuple[Knowledge, CycleFit]:
    """What is known after one more cycle, and that cycle's fit. The arguments are as for `fit_cycle`."""
    rises, flow = voltages[2:] - voltages[1:-1], _between_samples(currents)
    # A reversed current sensor turns an arm's products round, and a voltage sensor's jump must not outweigh the rest.
    rises = jnp.clip(rises, -_MOST_THRESHOLD * voltages[2:], _MOST_THRESHOLD * voltages[2:])
    agreement = [
        [jnp.abs(jnp.nansum(rises * timing * flow, axis=(0, 2))).sum(), jnp.nansum((timing * flow) ** 2)]
        for timing in _timings(commands)
    ]
    known = known._replace(agreement=_MEMORY * known.agreement + jnp.nan_to_num(jnp.array(agreement).T, posinf=0))
    fit = fit_cycle(known.lag, currents, voltages, commands)
    # A cycle that fits far worse than the others, as when a sensor saturates, must not spoil what they taught.
    is_spoilt = (known.arm_cycles > 0) & (fit.variance > _MOST_MISFIT * known.variance)
    memory = jnp.where(known.variance > _MOST_MISFIT * fit.variance, 0, _MEMORY)
    known = known._replace(variance=known.variance * jnp.where(is_spoilt, _GROWTH, 1))
    fit = fit._replace(is_good=fit.is_good & ~is_spoilt)
    is_known = fit.is_good.any(axis=1, keepdims=True)
    arm_cycles = jnp.where(is_known, memory * known.arm_cycles + 1, known.arm_cycles)

    def mean(old: jax.Array, new: jax.Array) -> jax.Array:
        return jnp.where(is_known, old + (new - old) / arm_cycles, old)

    def total(old: jax.Array, new: jax.Array) -> jax.Array:
        return jnp.where(fit.is_good, memory * old + new, old)

    known = Knowledge(
        known.agreement,
        total(known.information, fit.information),
        total(known.weighted_elastance, fit.information * fit.elastance),
        arm_cycles,
        *map(mean, known[-4:], fit[-4:]),
    )
    return known, fit


def follow(
    known: Knowledge,
    tracking: Tracking,
    signals: tuple[jax.Array, jax.Array, jax.Array],
    count: int,
    cycle: int,
    is_noisy: bool,
    caution: float = 1.0,
) -> Tracking:
    """Runs the tests over some further samples.

    Args:
        known: From the cycles before them.
        tracking: After the sample before them.
        signals: Currents, voltages and commands as for `fit_cycle`.
        count: How many of their samples to take. The rest are padding, so that one program serves every count.
        cycle: The samples in a cycle.
        is_noisy: Whether the voltages carry noise, so that one which stays just the same is a stuck sensor's.
        caution: A factor on the threshold.
    """
    (elastance, doubt), lag, threshold = known.elastance(), known.lag, caution * known.threshold
    spike = _SPIKE * jnp.sqrt(known.variance)

    def step(index: jax.Array, last: Tracking) -> Tracking:
        current, voltage, command = (values[index] for values in signals)
        inserted = _chosen(lag, [*last.commands, command])
        through = (last.current + current) / 2 - known.offset
        flow, rise = elastance * through, voltage - last.voltage
        unchanged = jnp.where(rise == 0, last.unchanged + 1, 0)
        # With no command at all, the converter is blocked, and every capacitor charges through its diode.
        is_running = jnp.any(inserted > 0)
        is_alive = (voltage > LEAST_LEVEL * known.level) & ~(is_noisy & (unchanged >= _STUCK_SAMPLES))
        counts = is_running & is_alive & jnp.isfinite(rise - inserted * flow)
        largest = 2 * jnp.abs(flow) + spike
        stray = jnp.where(counts, jnp.clip(rise - inserted * flow, -largest, largest), 0)
        stray = last.stray + _SMOOTHING * (stray - last.stray)
        smooth_current = last.smooth_current + _SMOOTHING * (jnp.nan_to_num(through) - last.smooth_current)
        pace = smooth_current * known.typical_elastance * cycle / known.level
        is_charging = jnp.where(jnp.abs(pace) > _DEAD_BAND, pace > 0, last.is_charging)
        leak = _LEAK / cycle + _LEAK_PER_TURN * (is_charging != last.is_charging)

        taken, given, passed = (
            jnp.where(counts, jnp.maximum(charge, 0), 0)
            for charge in (inserted * flow, -inserted * flow, (1 - inserted) * flow)
        )
        evidence = jnp.stack([stray * ~is_charging, stray * is_charging, -stray * is_charging])
        at_stake, commanded = jnp.stack([given, passed, taken]), jnp.stack([given, taken, taken])
        allowed = (jnp.array(_ALLOWANCE)[:, None, None] * at_stake + doubt * commanded) / threshold + leak
        sums = jnp.maximum(last.sums + evidence / threshold - allowed, 0)
        # Where many in an arm stray at once, its current or its commands are wrong, and not one sub-module.
        is_waiting = last.raised == NOT_RAISED
        straying = jnp.sum((sums > 0.5) & is_waiting, axis=2, keepdims=True)
        present = jnp.sum(counts, axis=1, keepdims=True)
        most = jnp.maximum(jnp.clip(present // 2, 2, _MOST_AT_ONCE), _MOST_SHARE_AT_ONCE * present)
        sums = jnp.where(is_waiting & (straying > most), 0, sums)
        reach = jnp.maximum(last.reach + at_stake / threshold - allowed, last.reach >= 1)
        return Tracking(
            last.sample + 1,
            current,
            smooth_current,
            is_charging,
            voltage,
            (last.commands[1], command),
            unchanged,
            stray,
            sums,
            peaks=jnp.maximum(last.peaks, sums),
            reach=jnp.where(jnp.any(straying > most, axis=0), 0, reach),  # They may have failed after all.
            onset=jnp.where(is_waiting & (sums == 0), last.sample, last.onset),
            raised=jnp.where(is_waiting & (sums > 1), last.sample, last.raised),
        )

    return jax.lax.fori_loop(0, count, step, tracking)


def _timings(commands: jax.Array) -> list[jax.Array]:
    """For each lag, the commands of the intervals from the second sample on."""
    return [commands[lag : len(commands) - _LAGS + 1 + lag] for lag in range(_LAGS)]


def _chosen(lag: jax.Array, timings: list[jax.Array]) -> jax.Array:
    early, in_step, late = timings
    return lag[0] * early + lag[1] * in_step + lag[2] * late


def _between_samples(currents: jax.Array) -> jax.Array:
    """The mean current in the intervals from the second sample on."""
    return (currents[1:-1] + currents[2:]) / 2


def _running_sums(*values: jax.Array) -> tuple[jax.Array, ...]:
    """Along the leading axis. On a CPU, a loop is several times as fast as `cumsum`."""

    def add(
        sums: tuple[jax.Array, ...], rows: tuple[jax.Array, ...]
    ) -> tuple[tuple[jax.Array, ...], tuple[jax.Array, ...]]:
        sums = jax.tree.map(jnp.add, sums, rows)
        return sums, sums

    return jax.lax.scan(add, tuple(jnp.zeros_like(one[0]) for one in values), values)[1]


def _arm_median(values: jax.Array, among: jax.Array) -> jax.Array:
    return jnp.nanmedian(jnp.where(among, values, jnp.nan), axis=1, keepdims=True)
