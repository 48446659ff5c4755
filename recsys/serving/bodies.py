"""Read the bodies of requests, within the limits on each one's size and on their total."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from recsys.core.limits import HTTP_BODY_BYTES, HTTP_BYTES_IN_HAND
from recsys.serving.scoring import UnavailableError

TOO_LARGE = f"The body has over {HTTP_BODY_BYTES >> 20} MB."

_SMALL = 2**16  # Bodies up to this size are exempt from the total, so large ones can't starve them.


class BodyReader:
    def __init__(self) -> None:
        self._in_hand = 0  # bytes

    @asynccontextmanager
    async def holding(self, request: Request) -> AsyncIterator[bytes]:
        """Yield a JSON body. It counts towards the total until the block ends."""
        _check_headers(request)
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                self._in_hand += len(chunk)
                if len(body) > HTTP_BODY_BYTES:
                    raise HTTPException(413, TOO_LARGE)
                if len(body) > _SMALL and self._in_hand > HTTP_BYTES_IN_HAND:
                    raise UnavailableError(
                        f"The server is overloaded: it has {HTTP_BYTES_IN_HAND >> 20} MB of "
                        "requests in hand."
                    )
            yield bytes(body)
        except ClientDisconnect:
            raise HTTPException(400, "The body was cut short.") from None
        finally:
            self._in_hand -= len(body)


def _check_headers(request: Request) -> None:
    """Check the type and size. Requiring JSON blocks cross-site form posts."""
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise HTTPException(415, "Send JSON, with the header `Content-Type: application/json`.")
    # Parsed as a float, since `int` rejects very long strings of digits.
    announced = float(request.headers.get("content-length", 0))
    if announced > HTTP_BODY_BYTES:
        raise HTTPException(413, TOO_LARGE)
