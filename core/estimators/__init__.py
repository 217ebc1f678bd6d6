"""scikit-learn estimators over the code that the command line uses."""
