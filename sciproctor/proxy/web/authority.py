"""The certificate authority with which the filter opens TLS. Its key exists only in this process's memory."""

import ipaddress
import secrets
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from sciproctor.proxy.web.urls import is_address

VALIDITY = timedelta(days=365)
CLOCK_SKEW = timedelta(days=2)
REMEMBERED_HOSTS = 256


class Authority:
    def __init__(self, name: str = "Exam web filter") -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(name)
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)  # signing only
        certificate = self._sign(self._name, self._key, x509.BasicConstraints(True, 0), usage)
        self.certificate = certificate.decode()
        """In PEM, for clients to trust."""
        self.context = lru_cache(REMEMBERED_HOSTS)(self._context)

    def _context(self, host: str) -> ssl.SSLContext:
        """A server's side of TLS, with a certificate for `host`."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.IPAddress(ipaddress.ip_address(host)) if is_address(host) else x509.DNSName(host)
        certificate = self._sign(
            _name(host[:64]),
            key,
            x509.BasicConstraints(False, None),
            x509.SubjectAlternativeName([subject]),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        )
        password = secrets.token_hex().encode()
        locked_key = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(password),
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        with tempfile.NamedTemporaryFile() as file:  # `ssl` reads keys from files only
            file.write(locked_key + certificate)
            file.flush()
            context.load_cert_chain(file.name, password=password)
        return context

    def _sign(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> bytes:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            self._name,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - CLOCK_SKEW,
            now + VALIDITY,
        )
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            critical = isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
            builder = builder.add_extension(extension, critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
