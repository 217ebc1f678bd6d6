"""Penalised linear models, solved to their optimum."""
