"""A certificate for loopback, since the Python Gemini SDK speaks only TLS.

It is a leaf, not an authority: trusting it vouches for this machine's own addresses and no other.
"""

import ipaddress
import os
import ssl
from datetime import datetime, timedelta
from pathlib import Path

import certifi
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from voice_context._sidecar.files import replace_private

KEY_FILE = "sidecar-key.pem"
CA_FILE = "sidecar-ca.pem"
_LIFETIME = timedelta(days=800)  # macOS refuses more than 825.
_RENEWAL = timedelta(days=60)


def loopback_tls(directory: Path, now: datetime, *, rotate: bool) -> ssl.SSLContext:
    """Makes the certificate on first use, and writes the file that clients trust."""
    path = directory / KEY_FILE
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate = None if rotate else _load(path, tls)
    if certificate is None or certificate.not_valid_after_utc < now + _RENEWAL:
        certificate, key = _issue(now)
        replace_private(path, key + certificate.public_bytes(serialization.Encoding.PEM))
        tls.load_cert_chain(path)
    # With the usual roots, because SSL_CERT_FILE replaces them for everything that the app does.
    trusted = certificate.public_bytes(serialization.Encoding.PEM) + _usual_roots()
    replace_private(directory / CA_FILE, trusted)
    return tls


def _usual_roots() -> bytes:
    chosen = Path(os.environ.get("SSL_CERT_FILE", ""))
    usable = chosen.is_file() and chosen.name != CA_FILE
    return (chosen if usable else Path(certifi.where())).read_bytes()


def _load(path: Path, tls: ssl.SSLContext) -> x509.Certificate | None:
    try:
        tls.load_cert_chain(path)
        return x509.load_pem_x509_certificate(path.read_bytes())
    except (OSError, ValueError):
        return None


def _issue(now: datetime) -> tuple[x509.Certificate, bytes]:
    key = ec.generate_private_key(ec.SECP256R1())
    common_name = f"voice-context loopback {os.urandom(4).hex()}"
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])
    addresses = [x509.IPAddress(ipaddress.ip_address(each)) for each in ("127.0.0.1", "::1")]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost"), *addresses]), False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
        .sign(key, hashes.SHA256())
    )
    return certificate, key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
