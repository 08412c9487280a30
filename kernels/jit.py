"""How kernels are compiled and cached."""

import hashlib
import inspect
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])
Number = Any
"""A scalar in compiled code: a float32, a float64, an integer of fixed width or a dual number."""

# Everything in fastmath but its promises that no value is NaN or infinite.
REORDER = {"nsz", "arcp", "contract", "afn", "reassoc"}


def path_code(function: F) -> F:
    """Share a helper of the path loop between the CPU, CUDA and plain Python."""
    options = {"fastmath": True, "forceinline": True, "error_model": "numpy"}
    return cast(F, register_jitable(**options)(function))


def shared(function: F) -> F:
    """Share a helper whose values may be infinite between the CPU, CUDA and plain Python."""
    return cast(F, register_jitable(fastmath=REORDER, error_model="numpy")(function))


def inlined(function: F) -> F:
    """The same, for a helper that is small enough to be copied into each caller."""
    options = {"fastmath": REORDER, "forceinline": True, "error_model": "numpy"}
    return cast(F, register_jitable(**options)(function))


@cache
def source_hash(folder: Path) -> str:
    """A hash of a folder of kernels, and of the modules here that all folders share.

    Numba's cache misses a change to a helper in another file, so this goes into its key.
    """
    sources = sorted({*Path(__file__).parent.glob("*.py"), *folder.glob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


class _Announcer(event.Listener):  # type: ignore[misc]
    """Says once that a pause is the compiler's."""

    said = False

    def on_start(self, started: Any) -> None:
        """Numba calls this for everyone's code, whose functions may belong to no module."""
        function = getattr(started.data["dispatcher"], "py_func", None)
        if not self.said and str(getattr(function, "__module__", "")).startswith(f"{__package__}."):
            self.said = True
            logging.getLogger("ddm_engine").warning("Compiling kernels for this machine, once.")

    def on_end(self, ended: Any) -> None:
        """Numba requires this method."""


event.register("numba:compile", _Announcer())


def compiled(function: F, variant: str = "") -> F:
    """Compile a CPU entry point on first use. It releases the GIL, so threads run it at once."""
    folder = Path(inspect.getfile(function)).parent
    function.__qualname__ = f"{function.__name__}{variant}_{source_hash(folder)}"
    kernel = numba.njit(nogil=True, fastmath=REORDER, error_model="numpy")(function)
    with suppress(RuntimeError):  # Where no folder is writable, each process compiles for itself.
        kernel.enable_caching()
    return cast(F, kernel)
