"""From a formula and its data to statements."""
