"""How a decision becomes an observed row: a delay, a window or a deadline, and a mixture."""
