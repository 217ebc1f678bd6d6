"""Methods that are only compared with."""
