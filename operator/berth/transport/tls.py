"""TLS settings, and their contexts. A server is verified as client-go does it."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Tls:
    """Certificates and keys are in PEM. Without a CA, the system's are trusted."""

    ca: bytes = b""
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    server_name: str = ""
    insecure: bool = False

    def context(self) -> ssl.SSLContext:
        """Raises ValueError if a certificate or key cannot be used."""
        # Not `create_default_context`, which from Python 3.13 refuses a CA without key identifiers
        # or key usage. Older clusters have those, and Go takes them.
        context = _Context(ssl.PROTOCOL_TLS_CLIENT)
        context.server_name = self.server_name
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the CA need not be a root
        if self.insecure:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif self.ca:
            try:
                # A bundle's comments may be in any encoding, and `cadata` must be ASCII.
                context.load_verify_locations(cadata=self.ca.decode("ascii", errors="ignore"))
            except (ssl.SSLError, ValueError) as error:
                raise ValueError("its CA is not a certificate in PEM") from error
        else:
            context.load_default_certs()
        if self.certificate:
            try:
                load_pair(context, self.certificate, self.key or self.certificate)
            except OSError as error:
                raise ValueError("its client certificate and key are not a pair in PEM") from error
        return context


def serving_context(certificate: bytes, key: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    load_pair(context, certificate, key)
    return context


def read_pem(path: str | None) -> bytes:
    return Path(path).read_bytes() if path else b""


class _Context(ssl.SSLContext):
    """A context that knows the name to verify, since aiohttp-socks ignores a request's."""

    server_name = ""

    def wrap_bio(self, *buffers: Any, **options: Any) -> ssl.SSLObject:
        if self.server_name:
            options["server_hostname"] = self.server_name
        return super().wrap_bio(*buffers, **options)


def load_pair(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    with _piped(certificate) as chain_path, _piped(key) as key_path:
        context.load_cert_chain(chain_path, key_path, password="")


@contextmanager
def _piped(content: bytes) -> Iterator[str]:
    """Yields a path to read it from once. `ssl` takes only files, and a pod can write none."""
    source, sink = os.pipe()
    try:
        os.set_blocking(sink, False)
        with os.fdopen(sink, "wb", buffering=0) as pipe:
            if pipe.write(content) != len(content):
                raise ValueError("its client certificate or key is too long")
        yield f"/dev/fd/{source}"
    finally:
        os.close(source)
