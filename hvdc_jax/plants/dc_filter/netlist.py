"""Turns a list of two-terminal elements into the equations of a `Network`.

An element's current is positive from `start` to `end`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hvdc_jax.plants.dc_filter.network import Network

GROUND = "ground"


class Resistor(NamedTuple):
    name: str
    start: str
    end: str
    resistance: float


class Capacitor(NamedTuple):
    start: str
    end: str
    capacitance: float
    leakage: float = 0.0  # A parallel conductance.


class Inductor(NamedTuple):
    name: str
    start: str
    end: str
    inductance: float
    resistance: float  # In series.


class Ammeter(NamedTuple):
    """A connection without impedance, whose current can be read."""

    name: str
    start: str
    end: str


Element = Resistor | Capacitor | Inductor | Ammeter


class Netlist:
    """Numbers the unknowns: node voltages, then inductor currents, then ammeter currents.

    `voltage` and `current` give the row that picks a quantity out of the unknowns.
    """

    def __init__(self, elements: Sequence[Element]) -> None:
        self._elements = elements
        self._resistors = {part.name: part for part in elements if isinstance(part, Resistor)}
        self._ammeters = [part for part in elements if isinstance(part, Ammeter)]
        inductors = [part for part in elements if isinstance(part, Inductor)]
        nodes = sorted({node for part in elements for node in (part.start, part.end)} - {GROUND})
        branches = [part.name for part in inductors] + [part.name for part in self._ammeters]
        rows = np.eye(len(nodes) + len(branches))
        self._states = len(nodes) + len(inductors)
        self._potentials = {GROUND: np.zeros(len(rows)), **dict(zip(nodes, rows, strict=False))}
        self._currents = dict(zip(branches, rows[len(nodes) :], strict=True))

    def voltage(self, start: str, end: str = GROUND) -> np.ndarray:
        return self._potentials[start] - self._potentials[end]

    def current(self, name: str) -> np.ndarray:
        if resistor := self._resistors.get(name):
            return self.voltage(resistor.start, resistor.end) / resistor.resistance
        return self._currents[name]

    def network(self, sources: Sequence[str]) -> Network:
        """The equations, with an EMF in series with each inductor named in `sources`."""
        storage, coupling = [], []  # Each entry (left, right) stands for their outer product.
        for part in self._elements:
            across = self.voltage(part.start, part.end)
            if isinstance(part, Resistor):
                coupling += [(across, across / part.resistance)]
            elif isinstance(part, Capacitor):
                storage += [(across, across * part.capacitance)]
                coupling += [(across, across * part.leakage)]
            elif isinstance(part, Inductor):
                through = self.current(part.name)
                storage += [(through, through * part.inductance)]
                coupling += [(across, through), (through, through * part.resistance - across)]
        return Network(
            storage=self._sum_of_products(storage),
            coupling=self._sum_of_products(coupling),
            ammeters=self._columns([self.voltage(part.start, part.end) for part in self._ammeters]),
            sources=self._columns([self.current(name) for name in sources]),
        )

    def _columns(self, rows: Sequence[np.ndarray]) -> np.ndarray:
        return np.array(rows).T[: self._states]

    def _sum_of_products(self, pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        left, right = zip(*pairs, strict=True)
        return self._columns(left) @ self._columns(right).T
