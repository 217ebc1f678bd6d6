"""Algorithms that fit many models at once. They know no spec."""
