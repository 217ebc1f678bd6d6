"""One spec's whole experiment, and what is said of it."""
