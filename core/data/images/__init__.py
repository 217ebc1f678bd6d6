"""Brain images: NIfTI and Analyze files, BIDS trees, and a simulation."""
