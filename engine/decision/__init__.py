"""From a fit to a decision: counterfactual exposures, revenue, and checks of prediction."""
