"""A reader for each source, and the one Dataset that they all give."""
