"""The model of `GraphClassifier`: cheap members, and a softmax that weighs them on held-out labels."""
