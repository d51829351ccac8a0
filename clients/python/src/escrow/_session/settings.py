"""Where the broker is, and how to prove to each other who is talking."""

import hmac
import os
import re
import ssl
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypedDict

from escrow._base import limits
from escrow._base.limits import Duration
from escrow.errors import InvalidArgumentError

File = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Tls:
    """TLS to the broker. The files are PEM, and are read anew for each connection."""

    ca_file: File | None = None
    """The authorities to trust, in place of the system's."""
    certificate_file: File | None = None
    key_file: File | None = None
    server_name: str | None = None
    """The name to expect in the broker's certificate, in place of the address's host."""


class ConnectionOptions(TypedDict, total=False):
    """The keyword arguments that producers and consumers share."""

    tls: Tls | bool
    access_key: str
    secret: str
    secret_file: File
    connect_timeout: Duration
    """How long one address has to accept a connection and answer on it."""
    request_timeout: Duration
    """How long a request may take, reconnects and retries included."""


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _parse_address(text: str) -> Address:
    found = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):(\d{1,5})", text.strip(), re.ASCII)
    if not found or not 0 < int(found[3]) < 65536:
        raise InvalidArgumentError(
            f"{text!r} is not a broker address; write HOST:PORT, as in localhost:8081"
        )
    return Address(found[1] or found[2], int(found[3]))


class Settings:
    def __init__(
        self,
        brokers: str | Sequence[str],
        *,
        tls: Tls | bool = False,
        access_key: str = "",
        secret: str = "",
        secret_file: File | None = None,
        connect_timeout: Duration = 5,
        request_timeout: Duration = 30,
    ) -> None:
        listed = brokers.split(",") if isinstance(brokers, str) else brokers
        self.addresses = [_parse_address(address) for address in listed or [""]]
        self.connect_timeout = limits.seconds("connect_timeout", connect_timeout, 0.001, limits.DAY)
        self.request_timeout = limits.seconds("request_timeout", request_timeout, 0.001, limits.DAY)
        self.tls = Tls() if tls is True else tls or None
        self.ssl_context: ssl.SSLContext | None = None
        self._access_key = access_key
        self._secret = secret.encode()
        self._secret_file = secret_file

        if secret and secret_file:
            raise InvalidArgumentError("give a secret or a secret_file, not both")
        if not re.fullmatch(r"[A-Za-z0-9_.-]{0,64}", access_key):
            raise InvalidArgumentError(
                "an access key is up to 64 letters, digits, '_', '-' and '.'"
            )
        self._read_files()
        if bool(access_key) != bool(self._secret):
            raise InvalidArgumentError("give an access_key together with its secret")

    def refresh(self) -> None:
        # While a file is being replaced, what was read before serves.
        with suppress(InvalidArgumentError):
            self._read_files()

    def signature(self) -> dict[str, str]:
        """The metadata of a new stream."""
        if not self._access_key:
            return {}
        text = f"{self._access_key}:{int(time.time())}"
        mac = hmac.new(self._secret, text.encode(), "sha256").hexdigest()
        return {"authorization": f"Escrow-HMAC-SHA256 {text}:{mac}"}

    def _read_files(self) -> None:
        try:
            if self._secret_file:
                self._secret = Path(self._secret_file).read_bytes().rstrip() or self._secret
        except OSError as error:
            raise InvalidArgumentError(f"cannot read the secret_file: {error}") from error
        try:
            self.ssl_context = _ssl_context(self.tls) if self.tls else None
        except OSError as error:
            raise InvalidArgumentError(f"cannot use the files of {self.tls}: {error}") from error


def _ssl_context(tls: Tls) -> ssl.SSLContext:
    if bool(tls.certificate_file) != bool(tls.key_file):
        raise InvalidArgumentError("give a client certificate together with its private key")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    if tls.ca_file:
        context.load_verify_locations(tls.ca_file)
    else:
        context.load_default_certs()
    if tls.certificate_file:
        # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
        context.load_cert_chain(tls.certificate_file, tls.key_file, password="")
    return context
