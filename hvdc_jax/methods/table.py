"""The table of methods."""

from collections.abc import Iterable, Mapping
from typing import Any

from hvdc_jax.errors import require, unknown_name
from hvdc_jax.methods import ae_dnn, arm_net, blend, cnn, drncnn, locator, rocket, softmax
from hvdc_jax.training.method import Method

_ROWS = (
    blend.METHOD,
    rocket.METHOD,
    softmax.METHOD,
    cnn.METHOD,
    ae_dnn.METHOD,
    *drncnn.BASELINES,
    locator.METHOD,
    arm_net.METHOD,
    *drncnn.ABLATIONS.values(),
)
METHODS = {method.name: method for method in _ROWS}
DEFAULT = blend.METHOD.name
# A full factorial design: its rows by the letters of their switches, and each letter's setting.
ABLATIONS, SWITCHES = drncnn.ABLATIONS, drncnn.SWITCHES


def register(method: Method) -> Method:
    """Adds a row, so that configs and stored models can name it."""
    require(isinstance(method, Method), f"register takes a hvdc_jax.Method, not {type(method).__name__}.")
    require(method.name not in (row.name for row in _ROWS), f"{method.name} is built in. Choose another name.")
    METHODS[method.name] = method
    return method


def resolve(method: str | Method, settings: Mapping[str, Any] | None = None) -> Method:
    """A row of the table, or the given one, with some settings changed."""
    if not isinstance(method, Method):
        if not isinstance(method, str) or method not in METHODS:
            raise unknown_name("method", str(method), METHODS)
        method = METHODS[method]
    require(isinstance(settings or {}, Mapping), f"settings must be a dict of values by name, not {settings!r}.")
    return method.configured(settings or {})


def resolve_all(methods: Iterable[str | Method], settings: Mapping[str, Mapping[str, Any]]) -> tuple[Method, ...]:
    """Rows with their own entry of `settings` applied, over those under "all" that they have."""
    rows = [resolve(method) for method in methods]
    known = METHODS | {row.name: row for row in rows}
    for name, values in settings.items():
        require(isinstance(values, Mapping), f'Settings go under a method or "all", as in settings.all.{name}.')
        if name != "all" and values:
            resolve(known.get(name, name), values)
    common = settings.get("all", {})
    names = {name for row in known.values() for values in row.grouped_settings.values() for name in values}
    for name in common.keys() - names:
        raise unknown_name("setting", name, sorted(names))
    return tuple(row.configured(_shared_by(row, common)).configured(settings.get(row.name, {})) for row in rows)


def changed_settings(method: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Of all a method's settings, as a study stores them, those that are not its defaults."""
    defaults = resolve(method).settings
    stored = {name: value for name, value in settings.items() if name in defaults}
    return {name: value for name, value in resolve(method, stored).settings.items() if value != defaults[name]}


def _shared_by(method: Method, common: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the common settings that a method has. Of two with one name, its module's is its own affair."""
    shared: dict[str, Any] = {}
    for name, value in common.items():
        if groups := method.groups_with(name):
            shared.setdefault(groups[-1], {})[name] = value
    return shared
