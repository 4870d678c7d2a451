"""How surely a model finds an open switch, as measured on simulated converters."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Coverage:
    """Shares of single open switches that were found.

    Attributes:
        submodules: The counts that were measured, rising.
        levels: Where each band of RMS arm current starts, in per unit, rising from 0.
        cycles: The lengths of record that were measured, rising.
        rates: [count, level, length, 2] in a row. The last axis is for six currents and for nine.
    """

    submodules: tuple[int, ...] = ()
    levels: tuple[float, ...] = ()
    cycles: tuple[float, ...] = ()
    rates: tuple[float, ...] = ()

    def rate(self, submodules: int, level: float, cycles: float, has_ac: bool) -> float:
        """Between two counts it is interpolated. It is 0 for a larger converter or a shorter record than measured."""
        table = np.reshape(self.rates, (len(self.submodules), len(self.levels), len(self.cycles), 2))
        band, length = (
            np.searchsorted(self.levels, level, "right") - 1,
            np.searchsorted(self.cycles, cycles, "right") - 1,
        )
        if length < 0:
            return 0.0
        return float(
            np.interp(np.log(submodules), np.log(self.submodules), table[:, band, length, int(has_ac)], right=0)
        )
