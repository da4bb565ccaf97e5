"""The default estimators: a regressor and a classifier, with nothing to tune."""
