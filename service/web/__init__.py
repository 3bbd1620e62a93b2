"""The web page: a few static files, which use the API as any other client does."""

from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from bayesd.schemas.errors import NotFoundError
from bayesd.schemas.families import RESPONSE_FAMILIES

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PAGE = Path(__file__).with_name("index.html")
_FILES = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' blob:",  # A plot is fetched with the key, and then shown from memory.
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # The browser itself refuses to take text for markup.
)
_HEADERS = {"Content-Security-Policy": "; ".join(_POLICY), "Cache-Control": "no-cache"}

router = APIRouter(include_in_schema=False)


@router.get("/")
def page() -> Response:
    families = "".join(f"<option>{family}</option>" for family in RESPONSE_FAMILIES)
    html = _PAGE.read_text(encoding="utf-8").replace("<!-- families -->", families)
    return HTMLResponse(html, headers=_HEADERS)


@router.get("/static/{name}")
def static(name: str) -> Response:
    if name not in _FILES:
        raise NotFoundError("The page has no such file.", ("path", "name"))
    path = _FILES[name]
    return Response(path.read_bytes(), headers=_HEADERS, media_type=_MEDIA_TYPES.get(path.suffix))
