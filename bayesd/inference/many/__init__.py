"""Many fits of one model: each part of a table, fitted apart."""
