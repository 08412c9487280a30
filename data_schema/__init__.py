"""What a row, a model file and a fit file are, and how they are read and checked."""
