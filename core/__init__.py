"""Sparse and invariant predictors for data with far more features than samples."""

__version__ = "0.1.0"
