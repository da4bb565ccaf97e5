"""Estimators: fit and predict, tuning, comparison and saving."""
