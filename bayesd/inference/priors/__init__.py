"""How far the priors, and not the data, decide a finished fit."""
