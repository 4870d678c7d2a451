"""Which of a survey's sensors carry the converter's currents, and which of them belong to one phase.

In healthy running a phase's upper arm carries D + I / 2 and its lower arm D - I / 2, where I is the AC current and D
a third of the DC current. So the three fundamentals of a phase lie on one axis, whichever way their sensors point,
and the phases' axes are 60 degrees apart.
"""

import dataclasses
import functools
from typing import NoReturn

import numpy as np

from hvdc_jax.data.mmc_names import ARMS
from hvdc_jax.errors import InputError, listed, require
from hvdc_jax.station.naming import Kind
from hvdc_jax.station.sensors import CURRENT_KINDS, Sensor
from hvdc_jax.station.survey import Survey, typical

LEAST_LOAD, MOST_LOAD = 0.04, 1.3  # An arm's RMS current over its rating.
_KILO = 1000.0
_AXIS_TOLERANCE = np.radians(25)  # Circulating currents turn the arms' fundamentals.
_AC_TOLERANCE = np.radians(15)  # A transformer's least phase shift is twice this.
_ARM_DC_SHARE = 0.08, 1.5  # An arm's DC part over its fundamental's peak: m cos(phi) / 2, and a sensor's offset.
_UNNAMED_AC_TOLERANCE = 0.2  # A channel that nothing calls an AC current must have the size of one.
_LOADED = 0.4  # Windows under this share of the highest load are left out, since offsets and noise count most there.
_MOST_WINDOWS = 200
_USE_A_MAP = "Name the arm currents in a channel map (--channel_map)."


@dataclasses.dataclass(frozen=True, eq=False)
class Currents:
    """Six or nine currents. They are in per unit of the rated RMS arm current, if their ratios are right.

    Attributes:
        survey: Of the windows in which they carry load.
        columns: [current] their indices among the survey's sensors, rising.
        amperes: [current] what a surveyed value of 1 stands for, which is not 1 A where a unit is missing or wrong.
        dc: [window, current] means.
        phasor: [window, current] complex peak values of the fundamental.
        step: [current] each fundamental's angle, in steps of 60 degrees from 0 to 5. Its axis is `step % 3`.
    """

    survey: Survey
    columns: np.ndarray
    amperes: np.ndarray
    dc: np.ndarray
    phasor: np.ndarray
    step: np.ndarray

    @property
    def sensors(self) -> list[Sensor]:
        return [self.survey.sensors[column] for column in self.columns]

    @functools.cached_property
    def relative(self) -> np.ndarray:
        """[window, current] phasors over that of the first, in the more typical windows."""
        return _relative(self.phasor, 0)


def currents_of(survey: Survey, rated_arm_current: float) -> Currents:
    """Refuses a survey in which they cannot be told, or one of them is dead."""
    candidates = survey.of_kind(*CURRENT_KINDS)
    named = survey.of_kind(Kind.ARM_CURRENT)
    require(
        len(candidates) >= len(ARMS),
        f"The six arm currents are needed, and only {len(candidates)} channels could be currents:"
        f" {listed(survey.names(candidates)) or 'none'}. {_USE_A_MAP}",
    )
    is_running = survey.alternates[:, named if len(named) >= len(ARMS) else candidates].sum(axis=1) >= len(ARMS) / 2
    if not is_running.any():
        _refuse_as_idle("no three currents alternate")
    survey = survey.during(is_running)
    # Where more have such names, some are of other equipment, which may well be off.
    named_ac = survey.of_kind(Kind.AC_CURRENT)
    _require_alive(survey, named * (len(named) <= len(ARMS)) + named_ac * (len(named_ac) == 3))
    alive = [column for column in candidates if survey.alternates[:, column].mean() > 0.5]
    arms = _arms(survey, alive)
    survey = _loaded(survey, arms)
    amperes = np.array([_amperes(survey, column, rated_arm_current) for column in range(len(survey.sensors))])
    others = [column for column in alive if column not in arms]
    columns = sorted(arms + _ac_currents(survey, arms, others, amperes) if len(arms) == len(ARMS) else arms)
    for sensor in (survey.sensors[column] for column in columns):
        require(
            sensor.base_unit == "A",
            f"The current {sensor.name!r} is in {sensor.unit!r}. Give its scale and the unit A in a channel map.",
        )
    survey = _loaded(survey, columns)
    if (steps := _steps(survey, columns)) is None:
        _refuse_angles(survey, columns)
    scale = amperes[columns] / rated_arm_current
    dc, phasor = survey.dc[:, columns] * scale, survey.phasor[:, columns] * scale
    return Currents(survey, np.array(columns), amperes[columns], dc, phasor, steps)


def require_load(load: float) -> None:
    """Refuses an arm's RMS current, in per unit, that the nameplate rules out or that is too small to judge by."""
    if load < LEAST_LOAD:
        _refuse_as_idle(f"the arms carry {load:.2%} of their rated current, and {LEAST_LOAD:.0%} is needed")
    require(
        load <= MOST_LOAD,
        f"The arms carry {load:.3g} times their rated current. Correct rated_power in the station file, or give the"
        " sensors' true scale in a channel map.",
    )


def _refuse_as_idle(cause: str) -> NoReturn:
    raise InputError(
        f"The recordings show no load: {cause}. Record while the converter carries power. If it did, check rated_power,"
        " and give the sensors' scale and unit in a channel map."
    )


def _require_alive(survey: Survey, columns: list[int]) -> None:
    for column in columns:
        is_dead = ~survey.alternates[:, column] & np.isfinite(survey.dc[:, column])
        if is_dead.mean() >= 0.5:
            raise InputError(
                f"{survey.files[is_dead.argmax()]}: the sensor {survey.sensors[column].name!r} is dead: it shows no"
                " alternating current while the others do. Repair it, and record again."
            )


def _arms(survey: Survey, alive: list[int]) -> list[int]:
    """The six arm currents, by name or else by their DC part. Failing that, all six or nine currents."""
    named = [column for column in survey.of_kind(Kind.ARM_CURRENT) if column in alive]
    shares = typical(np.abs(survey.dc[:, alive]) / np.maximum(np.abs(survey.phasor[:, alive]), 1e-30))
    with_dc = [c for c, share in zip(alive, shares, strict=True) if _ARM_DC_SHARE[0] < share < _ARM_DC_SHARE[1]]
    with_ac = [column for column in survey.of_kind(Kind.ARM_CURRENT, Kind.AC_CURRENT) if column in alive]
    options = [columns for columns in (named, with_dc, sorted({*named, *with_dc})) if len(columns) == len(ARMS)]
    options += [with_ac] * (len(named) == len(ARMS) and len(with_ac) == 9)  # An arm's may be exchanged with an AC one.
    if options:
        return next((one for one in options if _steps(_loaded(survey, one), one) is not None), options[0])
    require(
        len(alive) in (6, 9) and len(named) < len(ARMS) and (len(with_dc) != 5 or len(alive) == 9),
        f"The six arm currents cannot be picked out: {len(alive)} currents alternate, {len(named)} are named as an"
        f" arm's, and {len(with_dc)} have an arm's DC part ({listed(survey.names(with_dc), 12) or 'none'}). A sensor"
        f" may be dead or missing, or the file may hold several converters. {_USE_A_MAP}",
    )
    return alive


def _loaded(survey: Survey, columns: list[int]) -> Survey:
    is_whole = survey.alternates[:, columns].all(axis=1)
    require(is_whole.any(), f"No recording has all of {listed(survey.names(columns), 9)} alternating at once.")
    peaks = np.abs(survey.phasor[is_whole][:, columns])
    load = np.median(peaks / np.median(peaks, axis=0), axis=1)
    windows = np.flatnonzero(is_whole)[load >= _LOADED * np.quantile(load, 0.9)]
    return survey.during(windows[:: -(-len(windows) // _MOST_WINDOWS)])


def _amperes(survey: Survey, column: int, rated_arm_current: float) -> float:
    """Loads span less than a factor of 1,000, so the rating tells A from kA. A stated unit is doubted only upwards."""
    level = typical(np.abs(survey.phasor[:, column])) / rated_arm_current
    bound = LEAST_LOAD * _KILO / 2
    if level > bound:
        return 1 / _KILO
    return _KILO if not survey.sensors[column].unit and level * _KILO <= bound else 1.0


def _relative(phasor: np.ndarray, reference: int) -> np.ndarray:
    """[window, sensor] phasors over one sensor's, in the half of the windows that is most typical.

    Their mean obeys Kirchhoff's laws, which a median of each sensor would not.
    """
    ratios = phasor / phasor[:, reference, None]
    centre = typical(ratios.real) + 1j * typical(ratios.imag)
    distance = np.nan_to_num(np.abs(np.angle(ratios * centre.conj())), nan=np.pi).sum(axis=1)
    return ratios[distance <= np.quantile(distance, 0.5, method="higher")]


def _ac_currents(survey: Survey, arms: list[int], others: list[int], amperes: np.ndarray) -> list[int]:
    """The one on each of the arms' axes that is nearest to twice an arm's fundamental. All three, or none."""
    relative = _relative(survey.phasor[:, arms + others] * amperes[arms + others], 0).mean(axis=0)
    steps, errors = (part[len(arms) :] for part in _in_steps(relative, len(arms)))
    misfit = np.abs(np.log(np.abs(relative[len(arms) :]) / (2 * np.median(np.abs(relative[: len(arms)])))))
    is_named, chosen = np.isin(others, survey.of_kind(Kind.AC_CURRENT, Kind.ARM_CURRENT)), []
    for axis in range(3):
        on_axis = np.flatnonzero((steps % 3 == axis) & (errors < _AC_TOLERANCE))
        if not on_axis.size:
            return []
        chosen.append(min(on_axis, key=lambda k: (misfit[k] > _UNNAMED_AC_TOLERANCE, not is_named[k], misfit[k])))
    is_credible = is_named[chosen].all() or np.median(misfit[chosen]) < _UNNAMED_AC_TOLERANCE
    return [others[k] for k in chosen] if is_credible else []


def _in_steps(relative: np.ndarray, guides: int) -> tuple[np.ndarray, np.ndarray]:
    """Each angle in steps of 60 degrees, on the grid that fits the first few best, and the radians that it is off."""
    angles = np.angle(relative) - np.angle(np.exp(6j * np.angle(relative[:guides])).sum()) / 6
    steps = np.round(angles / (np.pi / 3))
    return steps % 6, np.abs(angles - steps * np.pi / 3)


def _steps(survey: Survey, columns: list[int]) -> np.ndarray | None:
    """Their angles in steps of 60 degrees, if as many lie on each of three axes."""
    steps, errors = _in_steps(_relative(survey.phasor[:, columns], 0).mean(axis=0), len(columns))
    is_even = all(np.count_nonzero(steps % 3 == axis) == len(columns) / 3 for axis in range(3))
    return steps.astype(int) if is_even and errors.max() < _AXIS_TOLERANCE else None


def _refuse_angles(survey: Survey, columns: list[int]) -> NoReturn:
    relative = _relative(survey.phasor[:, columns], 0).mean(axis=0)
    angles = [f"{name} {np.angle(z, deg=True):.0f}" for name, z in zip(survey.names(columns), relative, strict=True)]
    raise InputError(
        f"The currents are not those of a healthy converter's three phases. Their angles in degrees are"
        f" {listed(angles, 9)}, where each phase's should be equal or opposite, and 120 from the next. A channel may be"
        " recorded twice or be of other equipment, or the converter has a fault. Check the recordings, or name the"
        " currents in a channel map."
    )
