"""The residual model's likelihood for every α at once, which one pass over the graph gives."""
