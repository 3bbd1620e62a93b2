"""Finds the modes of a log density, and what lies around them."""
