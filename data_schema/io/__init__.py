"""Files and frames in, and files out. Nothing here knows of a model."""
