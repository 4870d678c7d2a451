"""Notes on what a reader left out or took for granted. Each names the file that is being read."""

import contextlib
import contextvars
import logging
from collections.abc import Iterator

from hvdc_jax.errors import InputError

_source = contextvars.ContextVar("source", default="The recording")
_logger = logging.getLogger("hvdc_jax")


@contextlib.contextmanager
def naming(source: object) -> Iterator[None]:
    """Puts a file's name before every note and every InputError."""
    token = _source.set(str(source))
    try:
        yield
    except InputError as error:
        error.args = (f"{source}: {error}",)
        raise
    finally:
        _source.reset(token)


def note(template: str, *values: object) -> None:
    """Tells the user. Notes with one %-template are of one kind, which `import` sums up."""
    _logger.warning(f"%s: {template}", _source.get(), *values)
