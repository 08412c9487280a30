"""Coordinates in which a matrix of second moments is the identity, whatever the units."""

import numpy as np

from ...data_schema.rows import Floats

FLAT = 1e-9
"""An eigenvalue of a correlation matrix below which its direction is taken to have no variance."""


def principal_axes(moments: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of the matrix's correlations, and their axes in its own units."""
    scale = np.sqrt(np.diag(moments))
    scale = np.where(scale > 1e-12 * scale.max(), scale, np.inf)
    values, vectors = np.linalg.eigh(moments / scale / scale[:, None])
    return values, vectors / scale[:, None]


def whitener(moments: Floats) -> Floats:
    """Columns W for which W' moments W is the identity. Flat directions are left out."""
    values, axes = principal_axes(moments)
    return axes[:, values > FLAT] / np.sqrt(values[values > FLAT])
