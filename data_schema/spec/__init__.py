"""What a model is: its parameters, its keys, the built-in models and the model file."""
