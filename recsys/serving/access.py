"""Access control. Recommendations reveal purchases, so a non-loopback address needs a token."""

import codecs
import hmac
import ipaddress
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from recsys.core.errors import InputError
from recsys.storage import files

_TOKEN_BYTES = 2**20


@dataclass(frozen=True)
class Access:
    host: str  # as it was given to listen on
    token: bytes | None = field(repr=False)

    @classmethod
    def from_environment(cls, host: str, address: str) -> Self:
        """Read the token. `address` is the one that `host` stands for."""
        token = os.fsencode(os.environ.get("RECSYS_TOKEN", "")).strip()
        if path := os.environ.get("RECSYS_TOKEN_FILE"):
            if token:
                raise InputError("Set either RECSYS_TOKEN or RECSYS_TOKEN_FILE, not both.")
            content = files.read_at_most(files.storage_path(path), _TOKEN_BYTES)
            if not (token := content.removeprefix(codecs.BOM_UTF8).strip()):
                raise InputError(f"{path}, which should hold the token, is empty.")
        if re.search(rb"[\x00-\x1f\x7f]", token):
            raise InputError(
                f"No request could send the token in {path or 'RECSYS_TOKEN'}. It must be one "
                "line of UTF-8 text."
            )
        if not token and not _is_loopback(address):
            raise InputError(
                f"Other machines could reach {host}, and a user's list reveals what they bought. "
                "Set RECSYS_TOKEN to a secret, such as one from `openssl rand -hex 32`."
            )
        return cls(host.lower(), token or None)

    def refusal(self, path: str, headers: Mapping[bytes, bytes]) -> tuple[int, str] | None:
        """Return the status and the reason with which a request is refused, if it is."""
        if self.token is None:
            # A web page can reach loopback under a name of its own, by DNS rebinding.
            if not self._is_own(headers.get(b"host", b"localhost").decode("latin-1")):
                return (
                    403,
                    "Without RECSYS_TOKEN, the Host must be localhost or a loopback address.",
                )
        elif path.startswith("/v1/"):
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), self.token):
                return 401, "Send the server's token in the header `Authorization: Bearer TOKEN`."
        return None

    def _is_own(self, header: str) -> bool:
        name = re.sub(r":\d*$", "", header).strip("[]").lower()
        return name in (self.host, "localhost") or _is_loopback(name)


def _is_loopback(address: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(address).is_loopback
    return False
