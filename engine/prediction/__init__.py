"""What a model with given values expects of rows, and how that compares with their outcomes."""
