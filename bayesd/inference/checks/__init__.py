"""Checks of posterior draws, whichever method made them."""
