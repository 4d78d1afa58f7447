"""Makes the keys and certificates that Berth serves with. None of them is written to disk."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

# The key goes with the process, so the certificate has only to outlast that.
_LIFETIME = timedelta(days=3650)
# A client's clock may be behind ours.
_BACKDATED = timedelta(hours=1)


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def as_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )


def self_signed(
    *hosts: str, lifetime: timedelta = _LIFETIME, now: datetime | None = None
) -> tuple[bytes, bytes]:
    """Returns a certificate for these names or addresses, and its key, in PEM."""
    key, now, serial = new_key(), now or datetime.now(UTC), x509.random_serial_number()
    # OpenSSL finds a trusted certificate by its subject, so no two may have the same.
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"berth {serial:x}")])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(serial)
        .not_valid_before(now - _BACKDATED)
        .not_valid_after(now + lifetime)
        .add_extension(x509.SubjectAlternativeName(map(_alternative_name, hosts)), critical=False)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM), as_pem(key)


def split_bundle(bundle: bytes) -> list[bytes]:
    """Returns each certificate in PEM, or none if the bundle cannot be read."""
    try:
        certificates = x509.load_pem_x509_certificates(bundle)
    except ValueError:
        return []
    return [each.public_bytes(serialization.Encoding.PEM) for each in certificates]


def expiry_of(certificate: bytes) -> datetime:
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
