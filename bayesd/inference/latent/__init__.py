"""Latent Gaussian models: integrating their linear part out, exactly or by Laplace's method."""
