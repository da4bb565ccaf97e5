"""The default estimators: one Gaussian model, with nothing to tune."""
