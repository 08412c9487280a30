"""Compiled code: arrays in, arrays out. `process.py` relates its symbols to the paper's."""
