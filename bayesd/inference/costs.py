"""The table of costs."""
