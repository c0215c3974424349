"""The sign-in link that `headland stack up` prints."""

import time
from pathlib import Path

from ...deploy.common import replace_file
from ...pipeline.access.tokens import Grant, create_token, read_tokens
from ...pipeline.config import Services

SIGN_IN_PATH = "/sign-in"
OPERATOR_GRANT = Grant(name="operator", scopes=("read", "act", "ingest"), farms=None)


def format_sign_in_url(web_url: str, secret: str) -> str:
    return f"{web_url}{SIGN_IN_PATH}?token={secret}"


async def ensure_operator_token(services: Services, home: Path) -> str:
    """Return the secret that `home` holds. If there is none, or it was revoked, create another."""
    path = home / "web-token"
    secret = path.read_text().strip() if path.exists() else ""
    if not (await read_tokens(services)).find_grant(secret, time.time()):
        secret = await create_token(services, OPERATOR_GRANT, replaces=True)
        replace_file(path, secret + "\n", mode=0o600)
    return secret
