"""The `ddm-engine` command: from arguments to calls of the engine, and from results to text."""
