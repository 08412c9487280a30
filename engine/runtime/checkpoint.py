"""Progress of long work on disk, so that a run that was killed resumes to the same result.

The file is JSON Lines: a heading that names the job, and then one [key, value] for each step.
Steps are appended, so a kill can spoil only the last line, which is then dropped.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...data_schema.errors import OutputError
from ...data_schema.io.output import PathLike, check_output, write_text
from ...data_schema.notices import notice

_HEADING = '{"ddm-engine checkpoint": '


class Checkpoint:
    """Saved progress counts only for the same `job`: whatever the result depends on."""

    def __init__(self, path: PathLike | None, *job: object) -> None:
        self._path = None if path is None else checked(path)
        self._saved: dict[str, Any] = {}
        self._heading = f'{_HEADING}"{hashlib.sha256(repr(job).encode()).hexdigest()}"}}\n'
        self._begun = False
        if self._path is not None and self._path.exists():
            self._load(self._path)

    def _load(self, path: Path) -> None:
        with path.open(encoding="utf-8", errors="replace") as lines:
            if next(lines) != self._heading:
                notice(f"{path} is of other data or options, so the work starts afresh.")
                return
            with suppress(ValueError, TypeError):
                self._saved.update(map(json.loads, lines))
        notice(f"Resuming from {path}.")

    def read(self, key: str) -> Any:
        return self._saved.get(key)

    def write(self, key: str, value: object) -> None:
        self._saved[key] = value
        if self._path is None:
            return
        try:
            if self._begun:
                with self._path.open("a", encoding="utf-8") as file:
                    file.write(_line((key, value)))
            else:  # This also rids a resumed file of a spoilt line.
                write_text(self._path, self._heading + "".join(map(_line, self._saved.items())))
                self._begun = True
        except (OSError, OutputError):
            notice(f"Cannot write {self._path}. The work goes on, without being saved.")
            self._path = None

    def remove(self) -> None:
        if self._path is not None:
            self._path.unlink(missing_ok=True)


def _line(step: tuple[str, object]) -> str:
    return json.dumps(step) + "\n"


def checked(name: PathLike) -> Path:
    """The path, if it can be written and holds nothing but a checkpoint."""
    path = check_output(name, ())
    with suppress(OSError):
        if not path.exists():
            return path
        with path.open("rb") as file:
            if file.read(len(_HEADING)) == _HEADING.encode():
                return path
    raise OutputError(f"{path} is in the way of the checkpoint. Move it, or name another.")
