"""Where work runs, and how it is reported and resumed: devices, processes and clusters."""
