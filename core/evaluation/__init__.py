"""Splits, tuning and scores. Nothing else decides which rows a fit may see."""
