"""The methods, one file for each `model.kind`. A method turns a training set into a fitted model."""
