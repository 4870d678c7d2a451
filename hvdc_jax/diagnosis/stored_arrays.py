"""Reading the arrays of an Orbax checkpoint with TensorStore, the library that Orbax stores them with.

Orbax's own loader is slow to import, picks its handlers by names in the checkpoint, and leaves threads behind that
print traces when a file is damaged.
"""

import json
from pathlib import Path
from typing import Any

_EMPTY: dict[str, type] = {"None": type(None), "Dict": dict, "List": list, "Tuple": tuple}
_SEQUENCE = 1  # Orbax's mark on the key of an item in a list or tuple.


def file_within(folder: Path, path: Path) -> bytes:
    """The content of a plain file under a resolved folder."""
    if not path.resolve().is_relative_to(folder):
        raise ValueError(f"{path.relative_to(folder)} is a link that leads outside the folder")
    if not path.is_file():
        raise ValueError(f"{path.relative_to(folder)} is missing, or is not a plain file")
    return path.read_bytes()


def read_tree(folder: Path, state: Path) -> Any:
    """The NumPy arrays that Orbax saved in `state`, nested as they were. Only files under `folder` are read."""
    import tensorstore

    layout = json.loads(file_within(folder, state / "_METADATA"))
    # The checkpoint's index names further files. TensorStore sees a copy in memory, so no name can lead elsewhere.
    context = tensorstore.Context()
    copy = tensorstore.KvStore.open("memory://", context=context).result()
    for path in state.rglob("*"):
        if path.is_symlink() or not path.is_dir():
            copy[path.relative_to(state).as_posix()] = file_within(folder, path)

    tree: dict[Any, Any] = {}
    store = {"driver": "ocdbt", "base": "memory://"} if layout["use_ocdbt"] else {"driver": "memory"}
    for entry in layout["tree_metadata"].values():
        keys, kind = entry["key_metadata"], entry["value_metadata"]["value_type"]
        specification = {
            "driver": "zarr3" if layout["use_zarr3"] else "zarr",
            "kvstore": store | {"path": ".".join(key["key"] for key in keys)},
            "fill_missing_data_reads": not layout["store_array_data_equal_to_fill_value"],
        }
        *parents, last = (int(key["key"]) if key["key_type"] == _SEQUENCE else key["key"] for key in keys)
        branch = tree
        for key in parents:
            branch = branch.setdefault(key, {})
        if kind in _EMPTY:
            branch[last] = _EMPTY[kind]()
        else:
            array = tensorstore.open(specification, read=True, context=context).result().read().result()
            branch[last] = array.item() if kind == "scalar" else array
    return _with_lists(tree)


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if 0 in tree:
        return [_with_lists(tree[index]) for index in range(len(tree))]
    return {key: _with_lists(branch) for key, branch in tree.items()}
