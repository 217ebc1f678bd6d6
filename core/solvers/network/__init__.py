"""Networks, trained by proximal Adam."""
