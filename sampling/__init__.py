"""Studies of the generative model. Run one as `python -m sampling.NAME`."""
