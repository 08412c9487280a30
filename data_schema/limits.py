"""Sizes past which a model or its data is refused. docs/data.md states them."""

MAX_STEPS = 1_000_000  # in a window or before a deadline
MAX_LEVELS = 1_000  # of one factor
MAX_TERMS = 2_000  # design columns of one parameter
MAX_INTERACTION = 8  # factors in one term
MAX_FORMULA_LENGTH = 20_000  # characters in a formula, a term or a filter
MAX_LISTED = 200  # exposures, or other numbers in one option
MAX_NESTING = 100  # depth of an expression
MAX_MODEL_FILE_LENGTH = 1_000_000  # characters
FEW_LEVELS = 12
"""A column with no more values than this makes conditions, with one for each value."""
MAX_ARMS = 20
"""Ad lengths that are measured, each by its own rows."""
