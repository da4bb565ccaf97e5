"""Sparse products, solvers and spectra. Nothing here knows any statistics."""
