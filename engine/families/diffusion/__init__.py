"""The two-stage Ornstein-Uhlenbeck diffusion between two barriers."""
