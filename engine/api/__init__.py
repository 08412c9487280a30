"""The public functions and results. Only this layer opens models and paths, and knows a `Fit`."""
