"""Generated data whose true features are known."""
