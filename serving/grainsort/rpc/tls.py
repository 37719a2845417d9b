"""Mutual TLS: each side shows a certificate, and trusts only those signed by one authority."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc

from grainsort.errors import InputError


@dataclass(frozen=True)
class Tls:
    """Three PEM files: the authority that signs the other side, and this side's own pair."""

    ca: str | os.PathLike[str]
    cert: str | os.PathLike[str]
    key: str | os.PathLike[str]

    def for_server(self) -> grpc.ServerCredentials:
        ca, cert, key = self._read()
        return grpc.ssl_server_credentials([(key, cert)], ca, require_client_auth=True)

    def for_client(self) -> grpc.ChannelCredentials:
        ca, cert, key = self._read()
        return grpc.ssl_channel_credentials(ca, key, cert)

    def _read(self) -> list[bytes]:
        # gRPC reports a bad file as a port that cannot be bound, or as a failed handshake.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            context.load_verify_locations(self.ca)
        except OSError as error:
            raise InputError(f"{self.ca} is not a readable PEM certificate: {error}") from None
        try:
            context.load_cert_chain(self.cert, self.key, password="")
        except OSError as error:
            raise InputError(
                f"{self.cert} and {self.key} are not a readable PEM certificate and its "
                f"unencrypted key: {error}"
            ) from None
        return [Path(path).read_bytes() for path in (self.ca, self.cert, self.key)]
