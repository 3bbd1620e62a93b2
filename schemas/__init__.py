"""The requests, replies and errors of the API, and the records that the other packages exchange."""
