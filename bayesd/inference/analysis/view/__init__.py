"""The one view of a fit, through which results read rows, weights, censoring and warnings."""
