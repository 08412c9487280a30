"""The `ddm-engine` command: a thin layer over the public API."""
