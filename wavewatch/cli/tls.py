"""TLS for the server, and whom its clients trust."""

import ssl
from pathlib import Path

from wavewatch.cli.options import UsageError


def server_context(cert: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if cert is None:
        if key is not None:
            raise UsageError("--tls-key needs --tls-cert")
        return None

    def no_passphrase() -> str:
        raise UsageError("--tls-key: the key has a passphrase, which a service cannot ask for")

    for flag, path in (("--tls-cert", cert), ("--tls-key", key or cert)):
        _read(flag, path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(cert, key, no_passphrase)
    except ssl.SSLError as error:
        raise UsageError(
            f"--tls-cert and --tls-key are no certificate and its key, in PEM: {error}"
        ) from error
    return context


def trust_authority(ca_file: Path, server: str) -> None:
    """From now on, this process trusts the file in place of the system's authorities."""
    if not server.lower().startswith("https://"):
        raise UsageError("--ca-file needs a --server that starts with https://")
    _trust("--ca-file", _read("--ca-file", ca_file), check_hostname=True)


def trust_own_server(cert: Path) -> None:
    """`up` calls its server at an address that the certificate does not name, so it trusts just that one."""
    text = _read("--tls-cert", cert)
    first = text[text.find(ssl.PEM_HEADER) :].partition(ssl.PEM_FOOTER)[0] + ssl.PEM_FOOTER
    _trust("--tls-cert", first, check_hostname=False)


def _trust(flag: str, certificates: str, check_hostname: bool) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = check_hostname
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # what is trusted need not be a root
    try:
        context.load_verify_locations(cadata=certificates)
    except (ssl.SSLError, ValueError) as error:
        raise UsageError(f"{flag} holds no certificate in PEM") from error
    # The hook of PEP 476. With SSL_CERT_FILE, the system's folder of authorities would count too.
    ssl._create_default_https_context = lambda: context  # type: ignore[assignment,misc]


def _read(flag: str, path: Path) -> str:
    try:
        return path.read_text("ascii", errors="ignore")  # a bundle's comments are in UTF-8
    except OSError as error:
        raise UsageError(f"{flag}: cannot read {path}: {error.strerror}") from error
