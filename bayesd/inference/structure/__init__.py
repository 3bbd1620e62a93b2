"""What a model's graph allows. Nothing here loads numba, so the API process can plan a fit."""
