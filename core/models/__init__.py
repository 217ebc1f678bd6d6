"""Fitted models: what they predict, what they say of their features, and their stored form."""
