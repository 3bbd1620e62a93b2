"""The `bayesd` command."""
