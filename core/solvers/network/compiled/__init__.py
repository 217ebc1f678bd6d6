"""Proximal Adam for one network at a time, compiled for the CPU.

A small network's step is some hundred calls into torch, which cost more than their arithmetic, and a wide
one's is a dozen passes over its first layer. Here a stage is one call, with one such pass for each step. It
does not hold Python's lock, so each core trains a model of its own.
"""
