"""Run folders: writing them, reading them and applying them to new samples."""
