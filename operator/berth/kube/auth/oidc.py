"""A kubeconfig's `oidc` provider. Berth uses its ID token, and leaves renewing it to kubectl.

A refresh token works once, so whoever spends it must write its successor into the kubeconfig.
"""

import json
import math
import time
from base64 import urlsafe_b64decode
from collections.abc import Mapping
from typing import Any


def id_token(config: Mapping[str, Any]) -> tuple[str, float]:
    """Returns the token and when it expires. Raises ValueError if there is none that is good."""
    token = str(config.get("id-token") or "")
    expires_at = _expiry(token) if token else 0
    if expires_at <= time.time():
        raise ValueError(
            "its oidc id-token is missing or has expired; "
            "run `kubectl version` to renew it, or change to a credential plugin such as kubelogin"
        )
    return token, expires_at


def _expiry(token: str) -> float:
    try:
        _, claims, _ = token.split(".")
        return float(json.loads(urlsafe_b64decode(f"{claims}==")).get("exp", math.inf))
    except (AttributeError, TypeError, ValueError):
        raise ValueError("its oidc id-token is not a JWT") from None
