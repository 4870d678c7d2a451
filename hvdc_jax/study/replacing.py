"""Beginning a study in a folder, in place of any that it held. Files that are not a study's stay where they are."""

import contextlib
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from hvdc_jax import files, integrity
from hvdc_jax.data.dataset import Dataset
from hvdc_jax.diagnosis import checkpoint
from hvdc_jax.errors import listed, require
from hvdc_jax.files import PARTIAL
from hvdc_jax.integrity import Description
from hvdc_jax.study.folder import DATA, LOCK, TABLE, SweepFolder, description_bytes
from hvdc_jax.study.outputs import DESCRIPTION, LIST, PAGE, Outputs
from hvdc_jax.study.results import planned_keys

_REPLACED = "replaced"  # The subfolder in which the old study waits until the new one has finished.
_MARK = ".replaced"  # In that subfolder, it tells that we made it.
_STAGE_NAME = re.compile(rf"{re.escape(PARTIAL)}(\w{{8}}|{_REPLACED})")
_STRESS_MARK = ".stress_test"  # In a sweep folder under robustness/, it tells that `robustness` ran that sweep.
_VERSION_1_STRESS_TEST = re.compile(r"(sample_rate|submodules)_[\d.]+")  # They bear no mark.


def check_room(folder: SweepFolder, config: Description, replaces: bool = True) -> None:
    """Refuses a folder where a new or a grown study would take the place of something that is not a study's."""
    path, keys = folder.path, planned_keys(config)
    own = {path / name for name in own_files(folder)}
    needed = [path / name for name in (DESCRIPTION, DATA, TABLE, PAGE)] + [folder.fit_path(key) for key in keys]
    needed += [folder.checkpoint_path(key) / checkpoint.DESCRIPTION for key in keys]
    if replaces and own and not _is_waiting(folder):
        needed.append(path / _REPLACED)
    taken = [file.relative_to(path).as_posix() for file in needed if file not in own and file.exists()]
    require(
        not taken,
        f"{path} has {listed(taken)}, which is not a study's and would be overwritten. Move that away, or choose"
        " another workdir.",
    )


def own_files(folder: SweepFolder) -> list[Path]:
    """The files of the study in a folder, relative to it, with the description last."""
    if (stored := folder.description()) is None:
        return []
    path, keys = folder.path, planned_keys(stored["config"])
    found = [path / name for name in Outputs(path).own_files()] + [folder.fit_path(key) for key in keys]
    for model in map(folder.checkpoint_path, keys):
        found += [model / name for name in checkpoint.own_files(model)]
    for stress in _stress_tests(folder, stored["format_version"]):
        found += [stress.path / name for name in (Path(LOCK), *own_files(stress), Path(_STRESS_MARK))]
    found += [path / name for name in (PAGE, TABLE, DATA, DESCRIPTION)]
    return [file.relative_to(path) for file in found if file.is_file()]


def start(folder: SweepFolder, config: Description, data: Dataset) -> None:
    """Begins a study. One that the folder held waits in a subfolder until `finish` or `restore`."""
    with files.stage_in(folder.path) as stage:
        # Both are written before the old study is touched, so a full disk leaves that where it is.
        (stage / DESCRIPTION).write_bytes(description_bytes(config, data))
        data.save(stage / DATA)
        for name in (DESCRIPTION, DATA):
            if (folder.path / name).exists():
                files.copy_permissions(folder.path / name, stage / name)
        if _is_waiting(folder):  # What the folder holds is then itself an unfinished replacement.
            _remove(folder.path, own_files(folder))
        elif old := own_files(folder):
            _set_aside(folder.path, old)
        for name in (DESCRIPTION, DATA):
            (stage / name).replace(folder.path / name)


def finish(folder: SweepFolder) -> None:
    """Drops the study that this one replaced, and what a killed run left half written."""
    path = folder.path
    if _is_waiting(folder):
        old = own_files(SweepFolder(path / _REPLACED))
        for name in old:
            if (path / name).is_file():
                files.copy_permissions(path / _REPLACED / name, path / name)
        _remove(path, [_REPLACED / name for name in (*old, Path(LIST), Path(_MARK))])
    for pattern in ("", "fits/*/*/", "checkpoints/*/*/", "checkpoints/*/*/*/"):
        for stage in list(path.glob(f"{pattern}{PARTIAL}*")):
            if _STAGE_NAME.fullmatch(stage.name):
                shutil.rmtree(stage, ignore_errors=True)


def restore(folder: SweepFolder) -> bool:
    """Puts the study that this one replaced back in its place, and says whether there was one."""
    path = folder.path
    if not (_is_waiting(folder) and (old := own_files(SweepFolder(path / _REPLACED)))):
        return False
    _remove(path, own_files(folder))
    _move(path / _REPLACED, path, old)
    _remove(path, [Path(_REPLACED, LIST), Path(_REPLACED, _MARK)])
    return True


def mark_stress_test(path: Path) -> None:
    """Makes the sweep that is to run in this new folder under robustness/ a part of the study around it."""
    if not (path / DESCRIPTION).exists():
        path.mkdir(parents=True, exist_ok=True)
        (path / _STRESS_MARK).touch()


def _is_waiting(folder: SweepFolder) -> bool:
    return (folder.path / _REPLACED / _MARK).exists()


def _stress_tests(folder: SweepFolder, version: int) -> Iterator[SweepFolder]:
    for path in (folder.path / "robustness").glob("*"):
        is_ours = (path / _STRESS_MARK).exists() or (version == 1 and _VERSION_1_STRESS_TEST.fullmatch(path.name))
        if is_ours and integrity.describes(path / DESCRIPTION, "sweep"):
            yield SweepFolder(path)


def _set_aside(path: Path, names: list[Path]) -> None:
    """Gathers a study under another name first, so that the subfolder is there only once it is whole."""
    gathered = path / f"{PARTIAL}{_REPLACED}"
    gathered.mkdir(exist_ok=True)  # A killed run may have begun.
    (gathered / _MARK).touch()
    Outputs(path).save_list()
    shutil.copyfile(path / LIST, gathered / LIST)
    _move(path, gathered, names)
    gathered.rename(path / _REPLACED)


def _move(source: Path, target: Path, names: list[Path]) -> None:
    """Moves all of the files or none, but for tables that another program holds open."""
    with contextlib.ExitStack() as undo:
        for name in names:
            with _unless_open(name):
                files.move(source / name, target / name, undo)
        undo.pop_all()
    files.remove_empty_folders(source, names)


def _remove(path: Path, names: list[Path]) -> None:
    for name in names:
        with _unless_open(name):
            (path / name).unlink(missing_ok=True)
    files.remove_empty_folders(path, names)


def _unless_open(name: Path) -> contextlib.suppress:
    """Windows refuses to move a file that a viewer holds open. Such a file is replaced when it is next written."""
    return contextlib.suppress(*[PermissionError] * (name.suffix in (".csv", ".tex", ".pdf", ".png", ".html")))
