"""The part of a model that is Gaussian, or nearly so, once a few other parameters are known."""
