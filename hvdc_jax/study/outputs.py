"""The figures and tables in a folder, with the list that tells those that we wrote from a user's own."""

import logging
import re
from pathlib import Path

from hvdc_jax import integrity
from hvdc_jax.errors import require
from hvdc_jax.files import staged

DESCRIPTION, LIST, PAGE = "study.json", ".hvdc_jax_checksums", "report.html"
_FOLDERS = ("figures", "tables", "robustness")
# Format version 1 kept no list. These are the files that it can have, and the mark of its study.
_VERSION_1_FILE = re.compile(
    r"figures/(accuracy|confusion_0\.\d+|correlation|delay|detection|main_effects|robustness|standard_deviation|time"
    r"|training_curves|tsne|waveforms)\.(png|pdf)|robustness/(accuracy|delays)\.csv"
    r"|tables/(correlated_pairs|masked_channels|comparisons|confusion_.+_0\.\d+|delay|main_effects|robustness"
    r"|scores|time)\.(csv|tex)"
)
_VERSION_1_STUDY = '"format": "hvdc_jax sweep",\n "format_version": 1,'
_PAGE_MARK = b"Each figure is also in <code>figures/</code> as PNG and PDF"
_logger = logging.getLogger("hvdc_jax")


class Outputs:
    """Writes files under a folder, each by a name such as "tables/scores.csv", and replaces none but its own."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        if (folder / LIST).exists():
            self._lines = set((folder / LIST).read_text("utf-8", errors="replace").splitlines())
        else:
            self._lines = {self._line(name, (folder / name).read_bytes()) for name in self._unlisted()}

    def is_ours(self, name: str) -> bool:
        """Whether the file is there, and as we wrote it."""
        file = self._folder / name
        return file.is_file() and self._line(name, file.read_bytes()) in self._lines

    def own_files(self) -> list[Path]:
        """Those that are as we wrote them, relative to the folder."""
        names = {line.partition("  ")[2] for line in self._lines}
        return [Path(name) for name in self._present() if name in names and self.is_ours(name)]

    def checked_path(self, name: str, remedy: str) -> Path:
        """The path of a file to read, if it is as we wrote it."""
        require(self.is_ours(name), f"{self._folder / name} is damaged, or has been changed. {remedy}")
        return self._folder / name

    def write(self, name: str, content: bytes) -> None:
        """Writes a file, unless a user's own has that name or another program holds it open. Then it says so."""
        file = self._folder / name
        if file.exists() and not self.is_ours(name):
            _logger.warning("%s is not as hvdc_jax wrote it, so it is kept. Move it away to get the new one.", file)
            return
        self._lines.add(self._line(name, content))
        self.save_list()  # First, so that a kill leaves no file of ours unlisted.
        if not write_unless_open(file, content):
            _logger.warning("%s is open in another program, so it is out of date. Close it and run this again.", file)

    def save_list(self) -> None:
        """Stores the list, whose lines are those of `sha256sum`."""
        with staged(self._folder / LIST) as draft:
            draft.write_text("".join(f"{line}\n" for line in sorted(self._lines)), "utf-8")

    def _present(self) -> list[str]:
        return [
            f"{part}/{file.name}" for part in _FOLDERS for file in (self._folder / part).glob("*") if file.is_file()
        ]

    def _unlisted(self) -> list[str]:
        """Our files in a folder that format version 1 wrote."""
        study = self._folder / DESCRIPTION
        is_old_study = study.is_file() and _VERSION_1_STUDY in study.read_text("utf-8", errors="replace")
        is_old = is_old_study or (not study.exists() and is_report(self._folder / PAGE))
        return [name for name in self._present() if is_old and _VERSION_1_FILE.fullmatch(name)]

    @staticmethod
    def _line(name: str, content: bytes) -> str:
        return f"{integrity.checksum(content)}  {name}"


def is_report(file: Path) -> bool:
    """Whether a file is a report's page."""
    return file.is_file() and _PAGE_MARK in file.read_bytes()


def write_unless_open(file: Path, content: bytes) -> bool:
    """Writes a file and says whether it could. Windows refuses to replace one that is open, as in Excel."""
    try:
        with staged(file) as draft:
            draft.write_bytes(content)
    except PermissionError:
        if not file.exists():
            raise
        return False
    return True
