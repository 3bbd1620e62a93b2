"""From a syntax tree and data to a checked graph, and the evaluation of that graph."""
