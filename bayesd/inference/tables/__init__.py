"""The user's data: typed columns, dates, and the levels of factors."""
