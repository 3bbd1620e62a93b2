"""Continues a fit's series into new rows."""
