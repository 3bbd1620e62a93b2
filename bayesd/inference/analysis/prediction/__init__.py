"""A fit applied to rows that it has not seen."""
