"""The computation graph: its nodes and operations, its rewrites, and its evaluation."""
