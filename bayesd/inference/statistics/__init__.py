"""Statistics of plain arrays. ArviZ defines each one; these are its vectorised equals."""
