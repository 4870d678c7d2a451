"""What a station sees: any operating state, a fault anywhere and of any resistance, and no two plants alike."""

import dataclasses
import math
from typing import NamedTuple, TypeVar

import numpy as np

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import require
from hvdc_jax.plants.chance import log_uniform
from hvdc_jax.plants.dc_filter.faults import FAULT_POINTS, FaultPoint, in_bank
from hvdc_jax.plants.dc_filter.measurement import ANALOG_CHANNELS, UNITS
from hvdc_jax.plants.dc_filter.parameters import Filter, Plant, Sensors
from hvdc_jax.plants.dc_filter.recorder import FilterScenario, record_all
from hvdc_jax.plants.dc_filter.transient import FilterCase, OperatingState, build_case
from hvdc_jax.plants.fields import HasFields, check_fields

HEALTHY = "normal"
LABELS = (HEALTHY, *FAULT_POINTS)
_REACH = 0.0499  # From the middle of a tenth. A tap on the very end of an arm would leave an infinite capacitor.
_FILTER_VALUES = ("bank_capacitance", "l1_inductance", "tuning_capacitance", "l2_inductance", "resistance")
_LINE_VALUES = ("resistance_per_km", "inductance_per_km", "capacitance_per_km", "neutral_capacitance")
_DIFFERENTIAL_INPUTS = [ANALOG_CHANNELS.index(name) for name in ("IZrms", "IZ1Mrms", "IZ2Mrms")]

_Part = TypeVar("_Part", bound=HasFields)


@dataclasses.dataclass(frozen=True)
class FilterFieldScenario(FilterScenario):
    """`normal` and the 27 fault points in each of `states` random operating states. Times are in seconds.

    Attributes:
        seed: Draws everything, so that another seed gives other operating states.
        states: How many operating states. Each is a group, which a split keeps on one side.
        full_voltage_power_range: In pu. Powers are uniform in their range.
        reduced_voltage_power_range: The same at `reduced_voltage_pu`.
        reduced_voltage_share: The chance that a state has reduced voltage.
        metallic_return_share: The chance that it has metallic return.
        fault_resistance_range: In ohms, log-uniform.
        arm_mismatch_range: Of a filter's bridges, log-uniform. It replaces `arm_mismatch` in `plant`.
        tolerance: The standard deviation of each component's value in `plant`, as a fraction.
        frequency_drift: The frequency is uniform within this many Hz of its nominal value.
    """

    name = "dc_filter_field"
    title = "Ground faults in a DC filter, in the field"

    states: int = 400
    full_voltage_power_range: tuple[float, ...] = (0.1, 1.0)
    reduced_voltage_power_range: tuple[float, ...] = (0.1, 0.8)
    reduced_voltage_pu: float = 0.7
    reduced_voltage_share: float = 0.5
    metallic_return_share: float = 0.5
    fault_resistance_range: tuple[float, ...] = (0.01, 100.0)
    arm_mismatch_range: tuple[float, ...] = (1e-4, 2e-3)
    tolerance: float = 0.01
    frequency_drift: float = 0.2
    fault_time: float = 0.1
    stored_from: float = 1.2
    stored_until: float = 1.3
    sensors: Sensors = dataclasses.field(default_factory=lambda: Sensors(gain_error=0.01, noise=0.01))

    def __post_init__(self) -> None:
        shares = ("reduced_voltage_share", "metallic_return_share")
        check_fields(self, may_be_zero={"seed", "tolerance", "frequency_drift", "fault_time", "stored_from", *shares})
        for name, value in vars(self).items():
            if name in (*shares, "tolerance"):
                require(value <= 1, f"{name} is a fraction and must be at most 1, not {value}.")
        require(self.fault_resistance_range[0] >= 1e-4, "fault_resistance_range must start at 1e-4 ohm or more.")
        require(
            self.frequency_drift <= self.plant.converter.frequency / 10,
            f"frequency_drift must be at most a tenth of the frequency, not {self.frequency_drift} Hz.",
        )
        require(
            max(self.fault_time, self.stored_from) < self.stored_until,
            f"fault_time and stored_from must be before stored_until, {self.stored_until} s.",
        )
        self.recorder()

    def simulate(self) -> Dataset:
        """One record for each operating state and label, ordered by state."""
        labels = LABELS * self.states
        drawn = [draw(self, index) for index in range(len(labels))]
        meta = [_facts(self, *record) for record in zip(drawn, labels, strict=True)]
        return Dataset.from_arrays(
            record_all(self.recorder(), self.seed, len(labels), lambda k: case_of(drawn[k], labels[k])),
            labels=labels,
            sample_rate=self.sample_rate,
            channels=list(UNITS),
            units=list(UNITS.values()),
            groups=[facts["operating_state"] for facts in meta],
            meta=meta,
            scenario=self.name,
        )


class Conditions(NamedTuple):
    """What is drawn for one record. None of it depends on the label."""

    state: OperatingState
    plant: Plant
    fault_resistance: float
    shift: float  # Of a bank fault from the middle of its tenth, as a fraction of the string.
    ratio_errors: np.ndarray  # Of the three transformers that feed the differential.


def draw(scenario: FilterFieldScenario, index: int) -> Conditions:
    """The conditions of one record, from the seed and its index alone."""
    state, member = divmod(index, len(LABELS))
    rng = np.random.default_rng([scenario.seed, state, 1 + member])
    return Conditions(
        state=_draw_state(scenario, np.random.default_rng([scenario.seed, state, 0])),
        plant=_draw_plant(scenario, rng),
        fault_resistance=log_uniform(rng, *scenario.fault_resistance_range),
        shift=rng.uniform(-_REACH, _REACH),
        ratio_errors=rng.normal(0, scenario.sensors.gain_error, len(_DIFFERENTIAL_INPUTS)),
    )


def fault_of(conditions: Conditions, label: str) -> tuple[FaultPoint, float]:
    """Where the fault is, and its resistance, which is infinite in a healthy record."""
    if label == HEALTHY:
        return FaultPoint("none", "entry"), math.inf
    point = FAULT_POINTS[label]
    if not math.isnan(point.position):
        point = in_bank(point.section, point.position + conditions.shift)
    return point, conditions.fault_resistance


def case_of(conditions: Conditions, label: str) -> FilterCase:
    """The circuit to solve for one record."""
    case = build_case(conditions.plant, conditions.state, *fault_of(conditions, label))
    # Unequal transformers spill a share of the through current into the differential. Without that it would be
    # exactly zero in healthy records, and give them away.
    probes = np.array(case.probes)
    probes[ANALOG_CHANNELS.index("DIFrms")] += conditions.ratio_errors @ probes[_DIFFERENTIAL_INPUTS]
    return case._replace(probes=probes)


def _draw_state(scenario: FilterFieldScenario, rng: np.random.Generator) -> OperatingState:
    reduced = rng.random() < scenario.reduced_voltage_share
    low, high = scenario.reduced_voltage_power_range if reduced else scenario.full_voltage_power_range
    return OperatingState(
        power_pu=rng.uniform(low, high),
        voltage_pu=scenario.reduced_voltage_pu if reduced else 1.0,
        metallic_return=rng.random() < scenario.metallic_return_share,
    )


def _draw_plant(scenario: FilterFieldScenario, rng: np.random.Generator) -> Plant:
    def varied(part: _Part, names: tuple[str, ...], **others: float) -> _Part:
        values = {name: getattr(part, name) * rng.lognormal(0, scenario.tolerance) for name in names}
        return dataclasses.replace(part, **values, **others)

    def varied_filter(values: Filter) -> Filter:
        return varied(values, _FILTER_VALUES, arm_mismatch=log_uniform(rng, *scenario.arm_mismatch_range))

    nominal = scenario.plant
    frequency = nominal.converter.frequency + scenario.frequency_drift * rng.uniform(-1, 1)
    return Plant(
        converter=varied(nominal.converter, ("smoothing_inductance", "commutation_reactance_pu"), frequency=frequency),
        line=varied(nominal.line, _LINE_VALUES),
        filter1=varied_filter(nominal.filter1),
        filter2=varied_filter(nominal.filter2),
    )


def _facts(scenario: FilterFieldScenario, conditions: Conditions, label: str) -> dict[str, str | float]:
    point, resistance = fault_of(conditions, label)
    faulty = label != HEALTHY
    return {
        **conditions.state.facts(),
        "frequency": conditions.plant.converter.frequency,
        "section": point.section,
        "position": 100 * point.position,
        "fault_resistance": resistance if faulty else math.nan,
        "fault_time": float(scenario.fault_time) if faulty else math.nan,
        "stored_from": float(scenario.stored_from),
    }
