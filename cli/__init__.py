"""The `ddm-engine` command: from arguments to calls of `engine.api`, and from results to text."""
