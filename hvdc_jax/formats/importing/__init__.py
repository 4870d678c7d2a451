"""A data set from the user's own recordings."""

from hvdc_jax.formats.importing.building import import_recordings

__all__ = ["import_recordings"]
