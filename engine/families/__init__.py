"""The processes that can be fitted. Each folder implements `model.family.Family`."""
