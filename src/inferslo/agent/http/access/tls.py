"""The agent's certificate: checked at start-up, and read again when it is renewed."""

import logging
import ssl
from pathlib import Path

from inferslo.config.access import Tls
from inferslo.errors import UsageError

log = logging.getLogger(__name__)


class Certificate:
    def __init__(self, files: Tls) -> None:
        """Raise UsageError if the files cannot be used."""
        self._files = files
        self._tried = self._pair = self._read()
        self.context = self._newest = self._load()
        # Every handshake calls this, whether or not the client names a host.
        self.context.sni_callback = self._on_handshake

    def pair(self) -> tuple[bytes, bytes]:
        """Return the newest key and certificate that were usable, as PEM."""
        found = (b"", b"")
        try:
            if (found := self._read()) != self._tried:
                self._newest, self._pair = self._load(), found
                log.info("using the renewed certificate in %s", self._files.certificate)
        except UsageError as error:
            if found != self._tried:
                log.error("%s. The earlier certificate stays in use.", error)
        self._tried = found
        return self._pair

    def _on_handshake(self, connection: ssl.SSLObject, name: str | None, context: ssl.SSLContext) -> None:
        self.pair()
        connection.context = self._newest

    def _read(self) -> tuple[bytes, bytes]:
        return _pem("key", self._files.key, "PRIVATE KEY"), _pem(
            "certificate", self._files.certificate, "CERTIFICATE"
        )

    def _load(self) -> ssl.SSLContext:
        files, context = self._files, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)

        def no_passphrase() -> str:  # OpenSSL would otherwise ask for one on the terminal.
            raise UsageError(f"access.tls.key: {files.key} has a passphrase; remove it with `openssl pkey`")

        try:
            context.load_cert_chain(files.certificate, files.key, no_passphrase)
        except OSError as error:
            reason = getattr(error, "reason", None) or "damaged"
            if reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                raise UsageError(
                    f"access.tls: {files.key} is not the key of the first certificate in "
                    f"{files.certificate}; give a pair that belongs together"
                ) from None
            raise UsageError(
                f"access.tls: {files.certificate} or {files.key} cannot be used "
                f"({reason.lower().replace('_', ' ')}); have them issued again"
            ) from None
        return context


def _pem(key: str, path: str, kind: str) -> bytes:
    # Someone may have pasted the key itself where its path belongs.
    if "-----BEGIN" in path:
        raise UsageError(f"access.tls.{key} is not a path; put the text in a file, and name that")
    try:
        text = Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"access.tls.{key}: cannot read {path} ({error.strerror}); check the path") from None
    if f"{kind}-----".encode() not in text:
        raise UsageError(f"access.tls.{key}: {path} holds no {kind.lower()} in PEM; give the file that does")
    return text.removeprefix(b"\xef\xbb\xbf")
