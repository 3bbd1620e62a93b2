"""Checks statements against the data, and turns them into a `Model`."""
