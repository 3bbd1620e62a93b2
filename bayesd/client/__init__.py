"""The Python client, whose public names are in `bayesd`.

It knows the service only by its HTTP API, and repeats none of its defaults. httpx, pandas and
pyarrow load when they are first needed.
"""
