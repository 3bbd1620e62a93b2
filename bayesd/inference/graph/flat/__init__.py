"""The graph in a few primitives on flat vectors: the form that is differentiated and compiled."""
