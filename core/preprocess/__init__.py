"""The steps between a dataset and a training set, one file a step."""
