"""The signed, expiring link from an alert to its finding. It is short, so that it fits a text message."""

import base64
import hashlib
import hmac
import re
import struct
from typing import NamedTuple
from urllib.parse import urlsplit

from ..errors import HeadlandError
from ..model.times import DAY_S

LINK_PATH = "/a/"
LINK_LIFETIME_S = 2 * DAY_S
_PAYLOAD = struct.Struct(">8s3sI")  # the finding's id, the route's hash, and the expiry in epoch seconds
_MAC_BYTES = 12  # with the payload, 27 bytes, which are 36 characters of base64
_CODE_PATTERN = re.compile(r"[\w-]{36}", re.ASCII)


class InvalidLinkError(HeadlandError):
    """The link is forged, damaged or expired."""


class AlertLink(NamedTuple):
    finding_id: str
    route_hash: bytes  # identifies who acknowledges


def hash_route_name(name: str) -> bytes:
    return hashlib.blake2b(name.encode(), digest_size=3).digest()


def is_public(url: str) -> bool:
    """Return whether a phone might reach `url`."""
    return urlsplit(url).hostname not in ("127.0.0.1", "::1", "localhost")


def build_link_url(base_url: str, key: bytes, route_name: str, now_s: float, finding_id: str) -> str:
    payload = _PAYLOAD.pack(bytes.fromhex(finding_id), hash_route_name(route_name), int(now_s + LINK_LIFETIME_S))
    return base_url + LINK_PATH + base64.urlsafe_b64encode(payload + _compute_mac(key, payload)).decode()


def verify_link(code: str, key: bytes | None, now_s: float) -> AlertLink:
    """`code` is what follows LINK_PATH in the URL."""
    raw = base64.urlsafe_b64decode(code) if _CODE_PATTERN.fullmatch(code) else b""
    payload, mac = raw[:-_MAC_BYTES], raw[-_MAC_BYTES:]
    if not key or not hmac.compare_digest(mac, _compute_mac(key, payload)):
        raise InvalidLinkError("this link is not valid")
    finding_id, route_hash, expiry_s = _PAYLOAD.unpack(payload)
    if now_s >= expiry_s:
        raise InvalidLinkError("this link has expired; sign in to see the finding")
    return AlertLink(finding_id.hex(), route_hash)


def _compute_mac(key: bytes, payload: bytes) -> bytes:
    return hmac.digest(key, payload, "sha256")[:_MAC_BYTES]
