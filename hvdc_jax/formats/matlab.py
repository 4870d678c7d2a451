"""The variables of a MAT file of any version. This runs in the process that `isolation` starts."""

import math
from pathlib import Path
from typing import Any

from hvdc_jax.formats.limits import check_size
from hvdc_jax.formats.variables import flatten


def load_variables(path: Path) -> dict[str, Any]:
    """Its arrays and tables, as `flatten` gives them."""
    import matio

    check_size(sum(math.prod(shape) for shape, _ in matio.whosmat(str(path)).values()), 1)
    variables = matio.load_from_mat(str(path))
    return flatten({name: value for name, value in variables.items() if not name.startswith("__")})
