"""The DC filter paper's data set: every fault point in every operating state."""

import dataclasses
import itertools

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import require, unknown_name
from hvdc_jax.plants.dc_filter.faults import FAULT_POINTS
from hvdc_jax.plants.dc_filter.measurement import UNITS
from hvdc_jax.plants.dc_filter.published import DC_FILTER_PAPER
from hvdc_jax.plants.dc_filter.recorder import FilterScenario, record_all
from hvdc_jax.plants.dc_filter.transient import FilterCase, OperatingState, build_case
from hvdc_jax.plants.fields import check_fields

_TENTHS = tuple(tenth / 10 for tenth in range(1, 11))


@dataclasses.dataclass(frozen=True)
class PaperScenario(FilterScenario):
    """26 operating states x 27 fault points in one fixed plant. Times are in seconds, powers in pu.

    The seed draws the sensor errors, and nothing else. Nothing after `stored_until` is computed.
    """

    name = "dc_filter_paper"
    title = "Ground faults in a DC filter"
    paper = DC_FILTER_PAPER

    metallic_full_voltage_powers: tuple[float, ...] = _TENTHS
    metallic_reduced_voltage_powers: tuple[float, ...] = _TENTHS[:8]
    ground_full_voltage_powers: tuple[float, ...] = ()
    ground_reduced_voltage_powers: tuple[float, ...] = _TENTHS[:8]
    reduced_voltage_pu: float = 0.7
    fault_points: tuple[str, ...] = tuple(FAULT_POINTS)
    fault_resistance: float = 0.01
    duration: float = 5.0

    def __post_init__(self) -> None:
        check_fields(self, may_be_zero={"seed", "fault_time", "stored_from"})
        require(self.operating_states(), "There is no operating state. Give one of the *_powers fields a value.")
        require(self.fault_points, "fault_points is empty. Name some of F101 to F127.")
        for label in self.fault_points:
            if label not in FAULT_POINTS:
                raise unknown_name("name in fault_points", label, FAULT_POINTS)
        require(self.fault_resistance >= 1e-4, "fault_resistance must be 1e-4 ohm or more.")
        require(self.fault_time < self.duration, f"fault_time must be before duration, {self.duration} s.")
        require(
            self.stored_from < self.stored_until <= self.duration,
            f"Need stored_from < stored_until <= duration, but they are {self.stored_from},"
            f" {self.stored_until} and {self.duration} s.",
        )
        self.recorder()

    def operating_states(self) -> list[OperatingState]:
        reduced = self.reduced_voltage_pu
        return [
            *(OperatingState(power, 1.0, True) for power in self.metallic_full_voltage_powers),
            *(OperatingState(power, reduced, True) for power in self.metallic_reduced_voltage_powers),
            *(OperatingState(power, 1.0, False) for power in self.ground_full_voltage_powers),
            *(OperatingState(power, reduced, False) for power in self.ground_reduced_voltage_powers),
        ]

    def simulate(self) -> Dataset:
        return simulate(self)


def simulate(scenario: PaperScenario) -> Dataset:
    """One record for each operating state and fault point, ordered by state."""
    records = list(itertools.product(scenario.operating_states(), scenario.fault_points))

    def case_at(index: int) -> FilterCase:
        state, label = records[index]
        return build_case(scenario.plant, state, FAULT_POINTS[label], scenario.fault_resistance)

    return Dataset.from_arrays(
        record_all(scenario.recorder(), scenario.seed, len(records), case_at),
        labels=[label for _, label in records],
        sample_rate=scenario.sample_rate,
        channels=list(UNITS),
        units=list(UNITS.values()),
        meta=[_facts(scenario, state, label) for state, label in records],
        scenario=scenario.name,
    )


def _facts(scenario: PaperScenario, state: OperatingState, label: str) -> dict[str, str | float]:
    return {
        **state.facts(),
        "section": FAULT_POINTS[label].section,
        "position": 100 * FAULT_POINTS[label].position,
        "fault_resistance": float(scenario.fault_resistance),
        "fault_time": float(scenario.fault_time),
        "stored_from": float(scenario.stored_from),
    }
