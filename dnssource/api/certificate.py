"""A listener's TLS certificate, which is read again when its files change."""

import asyncio
import logging
import ssl
from pathlib import Path

from dnssource.model.errors import Failure, UsageError

log = logging.getLogger(__name__)

_POLL_SECONDS = 1  # of the TLS files; polling sees the kubelet's symlink swap and an edit in place alike
_MAX_FILE = 2**20  # as large as a Secret can be


class Certificate:
    """Gives a listener its TLS context. While `run` runs, the files are read again when they change."""

    def __init__(self, certificate: str, key: str) -> None:
        self._files = {"--tls-cert-file": Path(certificate), "--tls-key-file": Path(key)}
        self._seen = self._contents()
        self._current = self._load()
        self.context = self._current  # for the listener. It hands each handshake to the current one
        self.context.sni_callback = self._choose

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            seen, self._seen = self._seen, self._contents()
            try:
                if seen != self._seen:
                    self._current = self._load()
                    log.info("the TLS certificate was renewed")
            except Failure as error:
                log.warning("the old TLS certificate stays in use: %s", error)

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        connection.context = self._current

    def _contents(self) -> list[bytes | str]:
        """Each file's content, or why there is none."""
        found: list[bytes | str] = []
        for path in self._files.values():
            try:
                with path.open("rb") as file:
                    found.append(file.read(_MAX_FILE))
            except OSError as error:
                found.append(str(error.strerror))
        return found

    def _load(self) -> ssl.SSLContext:
        for (flag, path), content in zip(self._files.items(), self._seen, strict=True):
            if isinstance(content, str):
                raise UsageError(f"{flag}: cannot read {path}: {content}")
        certificate, key = self._files.values()

        def no_password() -> str:
            raise UsageError(f"--tls-key-file: {key} needs a password; give a key without one")

        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(certificate, key, no_password)
        except OSError as error:
            if getattr(error, "reason", None) in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                raise UsageError(f"--tls-key-file: {key} is not the key of the certificate in {certificate}") from None
            raise UsageError(f"{certificate} and {key} are not a usable certificate and key in PEM form") from None
        return context
