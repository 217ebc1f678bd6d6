"""Fits on images: regions or voxels are picked first, and a method is fitted on those."""
