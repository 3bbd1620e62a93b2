"""Values that depend on other steps of a series: lags, and Gaussian processes in time."""
