"""What every model family shares: parameters, predictors, and the interface of a family."""
