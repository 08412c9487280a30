"""Reading a model by its built-in name or from a TOML file."""

import os
import tomllib
from pathlib import Path

from ..errors import ModelError
from ..limits import MAX_MODEL_FILE_LENGTH
from ..names import fold, shown, suggestion
from .builtin import BUILTIN
from .model import Model


def read_model(name_or_path: str | os.PathLike[str]) -> Model:
    """Read a model by its built-in name, or from a model file (docs/model-file.md).

    Parameters
    ----------
    name_or_path
        A name such as "classic", or the path of a TOML file.

    Examples
    --------
    >>> ddm.read_model("classic").free
    ('mu1', 'bound', 'ndt', 'start')
    """
    name = os.fspath(name_or_path)
    if fold(name) in BUILTIN:
        return BUILTIN[fold(name)]
    if not Path(name).suffix and not os.path.isfile(name):
        raise ModelError(
            f"{shown(name)} is neither a built-in model nor a model file. "
            + suggestion(name, BUILTIN, "built-in models")
        )
    try:
        return Model.from_dict(_sections(Path(os.path.expanduser(name))))
    except ModelError as error:
        raise ModelError(f"{name}: {error}") from None


def _sections(path: Path) -> dict[str, object]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_MODEL_FILE_LENGTH + 1)
        if len(text) > MAX_MODEL_FILE_LENGTH:
            raise ModelError(f"A model file holds at most {MAX_MODEL_FILE_LENGTH:,} characters.")
        if not text.strip():
            raise ModelError("The file is empty.")
        return tomllib.loads(text)
    except OSError as error:
        raise ModelError(f"Cannot read the model file: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ModelError("The file is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise ModelError(
            f"The file is not valid TOML: {error}. Text and formulas go in straight quotes, "
            "and numbers take a decimal point."
        ) from None
