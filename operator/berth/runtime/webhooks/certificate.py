"""Each replica signs a certificate of its own, and adds it to the configurations' caBundle.

So no key is ever stored, and Berth needs no right to a Secret.
"""

from datetime import UTC, datetime, timedelta
from ssl import SSLContext

from berth.transport.certificates import expiry_of, self_signed, split_bundle
from berth.transport.tls import load_pair, serving_context

REPLICA = "replica.scheduling.berth.dev"
"""The name under which one replica verifies another."""

LIFETIME = timedelta(days=9)
_RENEWED_WITH = timedelta(days=3)
# Each API server must have read the bundle before the new certificate is served.
_PROPAGATION = timedelta(seconds=30)
# Each start adds one. A replica whose certificate is pushed out adds it again.
_MAX_CERTIFICATES = 24


class ServingCertificate:
    def __init__(self, host: str) -> None:
        self._hosts = host, REPLICA
        self._current, key = self_signed(*self._hosts, lifetime=LIFETIME)
        self.context: SSLContext = serving_context(self._current, key)
        self._next: tuple[bytes, bytes] | None = None
        self._trusted_since: datetime | None = None

    def renew(self, stored_bundle: bytes, now: datetime) -> None:
        """Makes the next certificate in good time, and serves it once it is trusted."""
        if self._next is None and expiry_of(self._current) - now < _RENEWED_WITH:
            self._next = self_signed(*self._hosts, lifetime=LIFETIME, now=now)
        if self._next is None or self._next[0] not in stored_bundle:
            self._trusted_since = None
            return
        self._trusted_since = self._trusted_since or now
        if now - self._trusted_since >= _PROPAGATION:
            load_pair(self.context, *self._next)
            self._current, self._next, self._trusted_since = self._next[0], None, None

    def added_to(self, bundle: bytes, now: datetime | None = None) -> bytes:
        """Returns the bundle with ours. If that changes it, the expired and the oldest go."""
        own = [self._current, *(self._next[:1] if self._next else ())]
        if all(each in bundle for each in own):
            return bundle
        now = now or datetime.now(UTC)
        others = [
            each for each in split_bundle(bundle) if each not in own and expiry_of(each) > now
        ]
        return b"".join([*others, *own][-_MAX_CERTIFICATES:])
