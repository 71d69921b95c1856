"""Who may see and change what: keys made at the first start, and the signed cookies that they are swapped for."""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
import secrets
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from daswatch.errors import SiteError
from daswatch.files import replacing, stamp_of
from daswatch.site.summary import Summary, mark_of, numbered
from daswatch.types import Json

OPERATOR = "operator"
VIEWER = "viewer"
SESSION_S = 30 * 86400
MIN_KEY = 16


@dataclass(frozen=True)
class User:
    name: str
    role: str


@dataclass(frozen=True)
class Key:
    """Whoever signs in with a key that has a `name` acts under it; with the others, under the name that they type."""

    key: str
    role: str
    name: str | None = None

    @property
    def summary(self) -> Json:
        return {"role": self.role, "key_checksum": mark_of(self.key)}

    def sign(self, text: str) -> str:
        return hmac.new(self.key.encode(), text.encode(), hashlib.sha256).hexdigest()


@dataclass(frozen=True)
class Session:
    user: User
    mark: str  # a hash of its cookie
    expires_s: float


class Access:
    """`path` is the file of keys, which is made if there is none, and `stamp` is how it was when last read.

    `signed_out` has the expiry of each cookie that was given up before it, by a hash of the cookie.
    """

    def __init__(self, path: Path, signed_out_path: Path) -> None:
        self.path = path
        self.signed_out_path = signed_out_path
        self.signing_out = threading.Lock()
        self.read_keys()
        try:
            self.signed_out: dict[str, float] = dict(json.loads(signed_out_path.read_bytes()))
        except FileNotFoundError:
            self.signed_out = {}
        except OSError, ValueError, TypeError:
            raise SiteError(f"{signed_out_path}: cannot be read; delete it, and change the keys if need be") from None

    def read_keys(self) -> None:
        """If this fails, the keys are as they were."""
        path = self.path
        if not path.exists():
            with replacing(path) as draft:
                draft.touch(0o600)
                made = [{"role": role, "key": secrets.token_urlsafe(24)} for role in (OPERATOR, VIEWER)]
                draft.write_text(json.dumps(made, indent=1) + "\n")
        self.stamp = stamp_of(path)
        try:
            keys = [Key(**entry) for entry in json.loads(path.read_bytes())]
            if not keys or not all(one.role in (OPERATOR, VIEWER) and len(one.key.strip()) >= MIN_KEY for one in keys):
                raise ValueError
        except OSError as error:
            raise SiteError(f"{path}: cannot be opened: {error.strerror}") from error
        except ValueError, TypeError, AttributeError:
            raise SiteError(
                f"{path}: must list entries with a role (operator or viewer) and a key of {MIN_KEY} or more "
                "characters; delete it to have new keys made"
            ) from None
        self.keys = keys

    def summary(self) -> Summary:
        return numbered((f"user {one.name}" if one.name else f"{one.role} key", one.summary) for one in self.keys)

    def find(self, key: str) -> Key | None:
        return next((one for one in self.keys if _same(one.key.strip(), key.strip())), None)

    def session(self, key: Key, name: str) -> str:
        """It outlives a restart of the monitor, and dies with its key."""
        claim = json.dumps([key.name or name, int(time.time()) + SESSION_S, secrets.token_hex(4)])
        text = base64.b16encode(claim.encode()).decode()
        return f"{text}.{key.sign(text)}"

    def user(self, cookie: str, authorization: str) -> User | None:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() == "bearer":
            key = self.find(token)
            return User(key.name or f"{key.role} key", key.role) if key else None
        session = self._session_of(cookie)
        return session.user if session else None

    def sign_out(self, cookie: str) -> None:
        """A copy of the cookie is of no use from now on, even after a restart."""
        if session := self._session_of(cookie):
            with self.signing_out:
                unexpired = {mark: until_s for mark, until_s in self.signed_out.items() if until_s > time.time()}
                self.signed_out = unexpired | {session.mark: session.expires_s}
                with replacing(self.signed_out_path) as draft:
                    draft.write_text(json.dumps(self.signed_out))

    def _session_of(self, cookie: str) -> Session | None:
        text, _, signature = cookie.partition(".")
        for key in self.keys:
            if _same(key.sign(text), signature):
                name, expires_s, _ = json.loads(base64.b16decode(text))
                mark = hashlib.sha256(signature.encode()).hexdigest()
                is_valid = time.time() < expires_s and mark not in self.signed_out
                return Session(User(key.name or name, key.role), mark, expires_s) if is_valid else None
        return None


def _same(secret: str, given: str) -> bool:
    return hmac.compare_digest(secret.encode(), given.encode(errors="replace"))
