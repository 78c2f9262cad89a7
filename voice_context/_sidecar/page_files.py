"""The page's static files. They hold nothing of the person's: that comes over RPC."""

from importlib.resources import files
from pathlib import PurePath

from starlette.responses import PlainTextResponse, Response

INDEX = "index.html"

# Not `mimetypes`: on Windows it reads the registry, where ".js" is often plain text.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class PageFiles:
    """Read once, so that no name from a request reaches the file system."""

    def __init__(self) -> None:
        self._files = {
            file.name: (file.read_bytes(), type)
            for file in files("voice_context._sidecar").joinpath("page").iterdir()
            if (type := _TYPES.get(PurePath(file.name).suffix))
        }

    def response(self, name: str) -> Response:
        if name not in self._files:
            return PlainTextResponse("Not Found", 404)
        content, type = self._files[name]
        return Response(content, media_type=type, headers=_HEADERS)
