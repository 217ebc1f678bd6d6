"""Batched solvers in torch. A model is a network, a penalty and a gradient rule."""
