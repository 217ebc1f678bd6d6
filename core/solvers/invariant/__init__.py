"""The search for features whose fit is the same in every environment."""
