"""The figures of a recording's page: the evidence for each finding, and then all of it."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hvdc_jax.data.mmc_names import ARM_LABELS
from hvdc_jax.decision import verdict as kinds
from hvdc_jax.decision.verdict import Finding, Verdict
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.events import cycles, dips, sensors, status
from hvdc_jax.events.terminal import AC_CURRENTS, AC_VOLTAGES, ARM_CURRENTS, DC_VOLTAGE
from hvdc_jax.formats.conform import picked
from hvdc_jax.methods.stations import AdaptsToStation
from hvdc_jax.report import drawing, recording_figure, sentences, valve_evidence
from hvdc_jax.report.panels import Curve, Panel, Sheet
from hvdc_jax.report.recording_figure import ALERT

MOST_ZOOMS = 8
_MOST_CHANNELS = 6
_BEFORE, _AFTER = 2, 4  # Cycles around a finding.
_MOST_WAVES = 30  # Cycles.
_AT_ZERO, _CLEAR_OF_ZERO = 0.06, 0.25  # Of the healthy cycle's peak.


class Exhibit(NamedTuple):
    """A figure with its heading, and a sentence on what to look for."""

    title: str
    caption: str
    figure: Figure


def exhibits(model: Model, sheet: Sheet, verdict: Verdict) -> Iterator[Exhibit]:
    """Build and save them inside `drawing.style` and `panels.STYLE`."""
    adapt, time = model.method.adapt, sheet.recording.time
    cycle = 1 / adapt.frequency(model.method) if isinstance(adapt, AdaptsToStation) else 0.0
    shown = _terminals(sheet, cycle) if cycle else _changed_channels(model, sheet, verdict)
    for number, finding in enumerate(verdict.findings[:MOST_ZOOMS], 1):
        title, marks = f"{number}. {sentences.capital(sentences.phrase(finding))}", [(finding.time, "onset")]
        if cycle:
            end = min(float(finding.details.get("end", finding.time)), finding.time + _MOST_WAVES * cycle)
            span = finding.time - _BEFORE * cycle, end + (_BEFORE if end > finding.time else _AFTER) * cycle
            marks += [(float(finding.details["end"]), "end")] if "end" in finding.details else []
            caption, panels = _of_converter(sheet, finding, cycle)
            yield Exhibit(title, caption, sheet.figure(panels, span, marks))
        elif time[-1] - time[0] > 3 * (length := model.samples / model.sample_rate):
            span = finding.time - length, finding.time + 2 * length
            yield Exhibit(title, "The channels that changed most, as it began.", sheet.figure(shown, span, marks))
    numbers = [(one.time, str(number)) for number, one in enumerate(verdict.findings[:MOST_ZOOMS], 1)]
    whole = sheet.figure([*shown, *_status(sheet)], (time[0], time[-1]), numbers)
    yield Exhibit("The whole recording", "Numbers are those of the sequence of events." * bool(numbers), whole)
    if cycle and (valve := valve_evidence.valve_map(sheet, verdict, cycle)):
        yield Exhibit("The valve", *valve)


def _terminals(sheet: Sheet, cycle: float) -> list[Panel]:
    """The waves of a long recording would be solid bands, so it is drawn by their RMS."""
    if np.ptp(sheet.recording.time) <= _MOST_WAVES * cycle:
        return [*_ac_voltages(sheet), *_dc_voltage(sheet), *_arms(sheet)]
    voltages, arms = sheet.curves(AC_VOLTAGES), _rms(sheet, sheet.curves(ARM_CURRENTS), cycle)
    ac = sheet.lines("AC voltages, RMS", voltages and _rms(sheet, voltages, cycle), from_zero=True)
    return [*ac, *_dc_voltage(sheet), *sheet.lines("Arms, RMS", arms, from_zero=True)]


def _ac_voltages(sheet: Sheet) -> list[Panel]:
    return sheet.lines("AC voltages", sheet.curves(AC_VOLTAGES))


def _dc_voltage(sheet: Sheet) -> list[Panel]:
    return sheet.lines("DC voltage", sheet.curves([DC_VOLTAGE]), from_zero=True)


def _arms(sheet: Sheet) -> list[Panel]:
    arms = sheet.curves(ARM_CURRENTS)
    return [*sheet.lines("Upper arms", arms[:3]), *sheet.lines("Lower arms", arms[3:])]


def _status(sheet: Sheet) -> list[Panel]:
    changing = status.changing(sheet.recording, sheet.channel_map)
    flags = dict(list(changing.items())[: recording_figure.MOST_STATUS_CHANNELS])

    def draw(axes: Axes, _: slice) -> None:
        recording_figure.status_bars(axes, sheet.recording.time, flags)
        count = f": {len(flags)} of {len(changing)}" * (len(flags) < len(changing))
        axes.set_title(f"Status channels that change{count}", loc="left", y=1, pad=3, fontweight="bold")

    return [Panel(draw, 0.1 + 0.21 * len(flags))] * bool(flags)


def _changed_channels(model: Model, sheet: Sheet, verdict: Verdict) -> list[Panel]:
    """The model's channels whose level in the part that decided is furthest from a healthy one. That part is shaded."""
    healthy, basis = _healthy_levels(model, sheet, verdict)
    floor = model.require_calibrated().floor + np.finfo(np.float32).tiny
    ratios = (_levels(verdict.signals) + floor) / (healthy + floor)
    is_marked, flags = verdict.findings or not verdict.known, status.changing(sheet.recording, sheet.channel_map)

    def draw(curve: Curve, ratio: float, axes: Axes, part: slice) -> None:
        if is_marked:
            axes.axvspan(verdict.start, verdict.end, color="#fbe9d0", label=" the part that decided")
        change = f", at {float(f'{ratio:.3g}'):g} times {basis}" if is_marked and basis else ""
        sheet.draw_lines(drawing.short(curve.name, 24) + change, [curve], axes, part)

    order = np.argsort(-np.abs(np.log(ratios)), kind="stable") if is_marked else range(len(ratios))
    ranked = ((curve, ratios[k]) for k in order for curve in sheet.curves([model.channels[k]]))
    analog = itertools.islice((pair for pair in ranked if pair[0].name not in flags), _MOST_CHANNELS)
    return [Panel(functools.partial(draw, *pair), 0.7) for pair in analog]


def _healthy_levels(model: Model, sheet: Sheet, verdict: Verdict) -> tuple[np.ndarray, str]:
    """[channel] RMS before the first finding, or else of a healthy training record; and which it is, in words."""
    time = sheet.recording.time
    onset = np.searchsorted(time, verdict.findings[0].time) if verdict.findings else 0
    if onset > 1 and len(sheet.curves(model.channels)) == len(model.channels):
        before = sheet.recording.select(slice(onset))
        return _levels(picked(before, model.channels, model.units, sheet.channel_map)[0]), "its RMS before"
    healthy = model.require_calibrated().healthy
    return (_levels(verdict.signals), "") if healthy is None else (_levels(healthy), "a healthy RMS")


def _levels(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(np.nan_to_num(values).astype(float) ** 2, axis=0))


def _of_converter(sheet: Sheet, finding: Finding, cycle: float) -> tuple[str, list[Panel]]:
    arms = sheet.curves(ARM_CURRENTS)
    if finding.kind == kinds.SENSOR and "failure" in finding.details:
        return _sensor(sheet, str(finding.details["channel"]))
    if finding.arm in ARM_LABELS:
        arm = ARM_LABELS.index(str(finding.arm))
        current = Panel(functools.partial(_beside_healthy_cycle, sheet, arms, arm, finding.time, cycle), 1.3)
        capacitor = valve_evidence.capacitor(sheet, arm, int(finding.submodule or 0))
        caption = (
            "An open switch holds the arm's current at zero, or overcharges its capacitor and distorts the current."
        )
        return caption * (finding.kind == kinds.OPEN_SWITCH), [current, *capacitor]
    if finding.kind == kinds.AC_FAULT and finding.phases:
        caption = "A dip is an RMS voltage under 90 %. The RMS is of the cycle before, so it lags."
        return caption, [*_ac_voltages(sheet), Panel(functools.partial(_retained, sheet, cycle))]
    if finding.kind == kinds.AC_FAULT:
        legs = [
            _sum(f"{one.name}, {other.name}", [one, other], 0.5) for one, other in zip(arms[:3], arms[3:], strict=True)
        ]
        caption = "The legs carry unequal or pulsating currents, while each leg's two arms stay alike."
        return caption, [*sheet.lines("Leg currents", legs), *_arms(sheet)]
    if finding.kind == kinds.DC_FAULT:
        outflow = sheet.lines("DC current into the line", [_sum("from the six arms", arms, -0.5)])
        return "The converter discharges into the line as the voltage falls.", [*_dc_voltage(sheet), *outflow]
    if finding.details.get("stage") == kinds.DE_ENERGISED:
        return "All three voltages go, and do not return.", _ac_voltages(sheet)
    return "The arms stop switching. They rest at zero, but for what their diodes conduct.", _arms(sheet)


def _sum(name: str, curves: list[Curve], factor: float) -> Curve:
    return Curve(name, factor * np.sum([curve.values for curve in curves], axis=0), curves[0].unit)


def _beside_healthy_cycle(
    sheet: Sheet, arms: list[Curve], arm: int, onset: float, cycle: float, axes: Axes, part: slice
) -> None:
    """Without a healthy cycle of its own, an arm is set beside the leg's other one, which runs half a cycle apart."""
    time, own = sheet.recording.time, arms[arm]
    first = onset - 1.25 * cycle
    if first >= time[0]:
        healthy, name = np.interp(first + (time[part] - first) % cycle, time, own.values), "its last healthy cycle"
    else:
        other = arms[(arm + 3) % len(arms)]
        healthy = np.interp(time[part] + cycle / 2, time, other.values, right=np.nan)
        name = f"{drawing.short(other.name)}, half a cycle on"
    axes.plot(time[part], healthy, color="grey", linestyle="--", linewidth=0.8, label=f" {name}")
    peak = np.fmax.reduce(np.abs(healthy), initial=0)
    at_zero = np.abs([curve.values[part] for curve in arms]) < _AT_ZERO * peak
    # Where half of the arms are there, the converter has blocked.
    is_stuck = at_zero[arm] & (at_zero.mean(axis=0) < 0.5) & (np.abs(healthy) > _CLEAR_OF_ZERO * peak)
    if is_stuck.any():
        shade = {"color": ALERT, "alpha": 0.2, "linewidth": 0}
        axes.fill_between(time[part], 0, healthy, where=is_stuck, label=" held at zero", **shade)  # type: ignore[arg-type]
    sheet.draw_lines("Arm current", [own], axes, part)


def _on_grid(sheet: Sheet, curves: list[Curve], cycle: float) -> tuple[np.ndarray, np.ndarray]:
    """Times, and [time, curve] values as `cycles` takes them."""
    time = sheet.recording.time
    grid = np.arange(time[0], time[-1], cycle / cycles.CYCLE)
    return grid, cycles.continued(np.column_stack([np.interp(grid, time, curve.values) for curve in curves]))


def _rms(sheet: Sheet, curves: list[Curve], cycle: float) -> list[Curve]:
    """By cycle."""
    grid, values = _on_grid(sheet, curves, cycle)
    levels = (np.interp(sheet.recording.time, grid, level) for level in cycles.rms(values).T)
    return [curve._replace(values=level) for curve, level in zip(curves, levels, strict=True)]


def _retained(sheet: Sheet, cycle: float, axes: Axes, part: slice) -> None:
    voltages = sheet.curves(AC_VOLTAGES)
    usual = dips.reference(_on_grid(sheet, voltages, cycle)[1])
    shares = zip(_rms(sheet, voltages, cycle), np.full(len(voltages), np.nan) if usual is None else usual, strict=True)
    axes.axhline(100 * dips.DIP, color="grey", linewidth=0.6)
    sheet.draw_lines(
        "RMS by cycle", [Curve(one.name, 100 * one.values / base, "%") for one, base in shares], axes, part
    )


def _sensor(sheet: Sheet, source: str) -> tuple[str, list[Panel]]:
    currents = sheet.curves(ARM_CURRENTS + AC_CURRENTS * (len(sheet.curves(AC_CURRENTS)) == len(AC_CURRENTS)))
    names = [curve.name for curve in currents]
    if source not in names:
        return "One voltage changes, and the currents do not answer.", [
            *_ac_voltages(sheet),
            *_dc_voltage(sheet),
            *_arms(sheet),
        ]
    column = names.index(source)
    implied = sensors.implied(np.column_stack([curve.values for curve in currents]), column)
    curves = [currents[column], Curve("what the other sensors imply", implied, currents[column].unit)]
    return "The reading leaves what Kirchhoff's law makes of the others.", sheet.lines("Current", curves)
