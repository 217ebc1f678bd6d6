"""Proximal Newton with coordinate descent, compiled for the CPU.

With few rows a coordinate's update takes nanoseconds, far less than one call into torch. So a whole stretch
of a path is solved in one call.
"""
