"""What chance decides about a record's failed sub-modules, and their columns of `meta`."""

from collections.abc import Sequence

import numpy as np

from hvdc_jax.data.mmc_names import ARM_LABELS, HEALTHY, LABELS, SWITCHES, fault_column
from hvdc_jax.errors import unknown_name
from hvdc_jax.plants.mmc.frames import TERMINALS
from hvdc_jax.plants.mmc.open_switch import FAULT_KINDS, NEVER, Fault
from hvdc_jax.plants.mmc.recorder import LinkScenario

_AT_ONCE_SHARE = 1 / 3  # Of further faults: those that strike together with the one before.


def draw_fault(scenario: LinkScenario, generator: np.random.Generator) -> Fault:
    """A record's first fault. `placed` gives it an arm, or takes it away."""
    onset = generator.uniform(scenario.earliest_onset, scenario.latest_onset) / scenario.control.period
    return Fault._make(
        [0, generator.integers(scenario.circuit.submodules), generator.random() < 0.5, round(onset), None]
    )


def made_older(scenario: LinkScenario, fault: Fault, share: float, generator: np.random.Generator) -> Fault:
    """With the chance `share`, the fault strikes while the link settles."""
    onset = -1 - generator.integers(round(scenario.settling_time / scenario.control.period))
    return fault._replace(onset=np.asarray(onset)) if generator.random() < share else fault


def draw_further(
    scenario: LinkScenario, earlier: Sequence[Fault], share: float, generator: np.random.Generator
) -> Fault:
    """With the chance `share`, a fault in any sound sub-module, no sooner than the last of the `earlier` ones.

    Its arm is counted on from the first fault's, so that no draw depends on the label.
    """
    arm, last = generator.integers(len(ARM_LABELS)), int(earlier[-1].onset)
    taken = {int(fault.submodule) for fault in earlier if fault.arm == arm}
    sound = [number for number in range(scenario.circuit.submodules) if number not in taken]
    submodule, t1_open = sound[int(generator.random() * len(sound))], generator.random() < 0.5
    earliest, latest = (
        round(time / scenario.control.period) for time in (scenario.earliest_onset, scenario.latest_onset)
    )
    soonest = max(last, earliest)
    in_turn = round(soonest + generator.random() * (latest - soonest))
    onset = last if generator.random() < _AT_ONCE_SHARE else in_turn
    onset = onset if generator.random() < share and last != NEVER else NEVER
    return Fault._make([arm, submodule, t1_open, onset, None])


def with_kind(fault: Fault, kinds: Sequence[str], generator: np.random.Generator) -> Fault:
    """The fault as one of these kinds, each as likely as the next."""
    if set(kinds) == {FAULT_KINDS[0]}:
        return fault
    return fault._replace(kind=np.asarray(FAULT_KINDS.index(kinds[int(generator.integers(len(kinds)))])))


def placed(faults: Sequence[Fault], labels: np.ndarray, at_grid: np.ndarray) -> tuple[Fault, ...]:
    """The drawn faults of several records, with each one's first in the arm that its label names."""
    for label in set(labels.tolist()) - set(LABELS):
        raise unknown_name("label", label, LABELS)
    first_arm = np.array([0 if label == HEALTHY else ARM_LABELS.index(label) for label in labels])
    return tuple(
        fault._replace(
            arm=((first_arm + fault.arm) % len(ARM_LABELS) * len(TERMINALS) + at_grid).astype(np.int32),
            onset=np.where(labels == HEALTHY, NEVER, fault.onset).astype(np.int32),
        )
        for fault in faults
    )


def fault_facts(fault: Fault, period: float, number: int = 1) -> dict[str, np.ndarray]:
    """The columns of `meta` that describe each record's fault of this number. The first one's arm is the label."""
    arm, submodule, t1_open, onset, kind = map(
        np.asarray, fault._replace(kind=np.array(0)) if fault.kind is None else fault
    )
    is_faulty = onset != NEVER
    facts = {
        "arm": np.where(is_faulty, np.take(ARM_LABELS, arm // len(TERMINALS)), "none"),
        "switch": np.where(is_faulty & (kind == 0), np.where(t1_open, *SWITCHES), "none"),
        "submodule": np.where(is_faulty, submodule + 1, 0),
        "onset": np.where(is_faulty, onset * period, np.nan).round(12),
    }
    if fault.kind is not None:
        facts["kind"] = np.where(is_faulty, np.take(FAULT_KINDS, kind), "none")
    return {fault_column(name, number): values for name, values in facts.items() if (name, number) != ("arm", 1)}
