"""Progress of long work on disk, so that a run that was killed resumes to the same result."""

import hashlib
import json
from pathlib import Path
from typing import Any

from ..data_schema.errors import OutputError
from ..data_schema.output import write_text
from . import progress


class Checkpoint:
    """Saved progress counts only for the same `job`: whatever the result depends on."""

    def __init__(self, path: Path | None, *job: object) -> None:
        self._path = path
        self._saved: dict[str, Any] = {"job": hashlib.sha256(repr(job).encode()).hexdigest()}
        if path is None or not path.exists():
            return
        try:
            saved = json.loads(path.read_bytes())
            ours = "job" in saved
        except (ValueError, TypeError, OSError):
            ours = False
        if not ours:
            raise OutputError(f"{path} is in the way of the checkpoint. Move it, or name another.")
        if saved["job"] == self._saved["job"]:
            self._saved = saved
            progress.notice(f"Resuming from {path}.")

    def read(self, key: str) -> Any:
        return self._saved.get(key)

    def write(self, key: str, value: object) -> None:
        self._saved[key] = value
        if self._path is not None:
            write_text(self._path, json.dumps(self._saved))

    def remove(self) -> None:
        if self._path is not None:
            self._path.unlink(missing_ok=True)
