"""The methods, each a short combination of the parts of the engine."""
