"""Two ways to state the same study must give the same answers, by every route.

`models` generates a case, `transformations` makes its twins, `figures` and `pictures` read
comparable numbers off each route, and `trial` sets them side by side. `series` does
the same for models in time.
"""
