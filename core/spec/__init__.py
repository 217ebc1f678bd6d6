"""The YAML spec: its keys, how it is read, and what is said when it is wrong."""
