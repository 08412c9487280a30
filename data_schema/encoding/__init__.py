"""From a table and a model to the arrays that a likelihood reads."""
