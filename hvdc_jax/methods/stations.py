"""The protocol of a method whose trained models can be told which MMC station they serve."""

from typing import Protocol, runtime_checkable

from hvdc_jax.decision.rule import Rule
from hvdc_jax.training.method import Method


class Nameplate(Protocol):
    """What a method may know of a station."""

    @property
    def name(self) -> str: ...
    @property
    def frequency(self) -> float: ...
    @property
    def submodules(self) -> int: ...
    @property
    def rated_arm_current(self) -> float: ...
    @property
    def arm_reactance(self) -> float: ...
    @property
    def assumed(self) -> tuple[str, ...]: ...


@runtime_checkable
class AdaptsToStation(Protocol):
    """Met by a method's `adapt`."""

    def frequency(self, method: Method) -> float:
        """The grid frequency that an adapted method is for, in Hz."""

    def to_station(
        self, method: Method, rule: Rule, nameplate: Nameplate, speed: float, current: float
    ) -> tuple[Method, Rule]:
        """For a model whose time is to run `speed` times as fast. `current` is the arm's rating in the model's unit."""
