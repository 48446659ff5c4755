"""uvicorn's fast HTTP parser, with the limit on headers that only its slow one has."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from recsys.core.limits import HTTP_HEADER_BYTES


class BoundedHeaders(HttpToolsProtocol):
    """Closes a connection whose headers exceed the limit, as they are read before the token."""

    _pending = 0  # bytes received since the last end of headers or chunk of a body

    def data_received(self, data: bytes) -> None:
        self._pending += len(data)
        super().data_received(data)
        if self._pending > HTTP_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers have over {HTTP_HEADER_BYTES >> 10} KB.")

    def on_headers_complete(self) -> None:
        self._pending = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._pending = 0
        super().on_body(body)
