"""The ways to sample the exact posterior, one to a file, and the order in which they are tried."""
