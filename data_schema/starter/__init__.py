"""The model that `init` writes: what an expert would start from, given the data's columns."""
