"""The options that say how likelihoods and chances are computed."""

from dataclasses import dataclass
from typing import Any, ClassVar

from ...data_schema.checks import require_one_of, require_whole
from ...data_schema.errors import ModelError
from ..runtime.options import DeviceOptions

USERS = 400
"""Representative users of the simulated method, by default."""
OWN_PATHS = 5000
"""For each row, when every row is simulated: the paper's number."""
MAX_SEED = 2**63 - 1
_MAX_USERS, _MAX_PATHS = 1_000_000, 2_000_000_000


@dataclass(frozen=True, kw_only=True)
class MethodOptions(DeviceOptions):
    """The options of the two methods.

    Parameters
    ----------
    method
        "exact", or "simulated" for the path kernels (docs/methods.md).
    users
        For the simulated method: how many representative users, or "all" for each row's own paths.
    paths
        For the simulated method: how many paths for each user.
    seed
        Of the random numbers.
    """

    method: str = "exact"
    users: int | str | None = None
    paths: int | None = None
    seed: int = 0
    methods: ClassVar[tuple[str, ...]] = ("exact", "simulated")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_one_of("method", self.method, self.methods)
        require_whole("seed", self.seed, 0, MAX_SEED)
        require_whole("paths", self.paths, 1, _MAX_PATHS)
        require_whole('users, unless it is "all",', self.representatives, 30, _MAX_USERS)
        if self.method != "simulated" and (self.users or self.paths):
            raise ModelError('users and paths are options of the method "simulated".')

    @property
    def representatives(self) -> Any:
        """How many users are simulated. None: every row."""
        return None if self.users == "all" else USERS if self.users is None else self.users
