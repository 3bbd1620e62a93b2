"""All that imports PyMC or nutpie. Only the worker for long jobs loads it."""
