"""Latent Gaussian models: terms, the solvers that condition them, and the search for their parameters."""
