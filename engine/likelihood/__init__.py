"""Log-likelihoods and their derivatives, exact or simulated. Nothing here searches."""
