"""The paths that the client asks for."""

from urllib.parse import quote

from bayesd.client.errors import InvalidRequest


def segment(text: str) -> str:
    """As one part of a path, whatever it holds: a slash or a dot too."""
    if not text:
        raise InvalidRequest("A job or a plot cannot be named by empty text.")
    return quote(text, safe="@").replace(".", "%2E")


def address(job: str, *route: str) -> str:
    return "/".join(["/jobs", *map(segment, (job, *route))])
