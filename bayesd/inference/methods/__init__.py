"""What a request can name as its method: `auto`, and one algorithm to a file."""
