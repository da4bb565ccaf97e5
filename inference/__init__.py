"""Studies that set our figures beside the published ones. Run each as `python -m inference.NAME DATA_FOLDER`."""
