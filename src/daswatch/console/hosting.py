"""Serving the console beside a monitor, on whatever its site file and its keys now say."""

from __future__ import annotations

import errno
import logging
import os
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Self

from daswatch.console.access import Access
from daswatch.errors import DaswatchError, SiteError
from daswatch.extras import require
from daswatch.monitor.service import Monitor
from daswatch.monitor.settings import Edits, editor_of
from daswatch.network import is_loopback, listen
from daswatch.site.destinations import Console
from daswatch.site.file import Site

if TYPE_CHECKING:
    from daswatch.console.retrainer import Retrainer

OVERLAPPING_HOSTS = {"0.0.0.0", "::", "localhost"}  # a port on one of these may be that of another name

log = logging.getLogger(__name__)


def check_console(site: Site) -> None:
    if (settings := site.console) is None:
        return
    require("console", "[console]")
    if not (is_loopback(settings.host) or settings.certificate or settings.public_url):
        raise site.mistake(
            "console.host",
            "beyond this machine, keys would travel in the clear; give certificate and private_key, or the "
            "public_url of a proxy",
        )
    for path in settings.recordings:
        if not path.exists():
            raise site.mistake("console.recordings", f"{path} does not exist")
    if settings.labels and not settings.labels.exists():
        raise site.mistake("console.labels", f"{settings.labels} does not exist")
    try:
        if settings.certificate:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(settings.certificate, settings.private_key)
    except OSError as error:
        raise site.mistake("console.certificate", f"it and private_key cannot be used: {error.strerror}") from error


def check_keys(site: Site) -> None:
    """Those that the monitor has made, if this account may read them."""
    if site.console and os.access(site.beside_store("keys.json"), os.R_OK):
        _access_of(site)


def _access_of(site: Site) -> Access:
    return Access(site.beside_store("keys.json"), site.beside_store("signed-out.json"))


class ConsoleHost:
    """Enter it once the monitor has been entered. A site with no `[console]` opens no port.

    Attributes:
        settings: Those that are being served.
        address: Where people find the console.
    """

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.settings: Console | None = None
        self.address = ""
        self.access: Access | None = None
        self.key_edits = Edits({})
        self.retrainer: Retrainer | None = None
        self.serving = ExitStack()
        self.helpers = ExitStack()  # these outlive a change of address, so that a training run goes on

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.push(self)
            self._serve(self.monitor.site)
            stack.pop_all()
        self.monitor.followers.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        if self in self.monitor.followers:
            self.monitor.followers.remove(self)
        self.serving.close()
        self.helpers.close()

    def check(self, site: Site) -> None:
        check_console(site)
        new = site.console
        old = self.settings
        if new is None or (old and (old.host, old.port) == (new.host, new.port)):
            return
        try:
            _listener(site, new).close()
        except SiteError as error:
            is_taken = getattr(error.__cause__, "errno", None) == errno.EADDRINUSE
            is_ours = old and old.port == new.port and {old.host, new.host} & OVERLAPPING_HOSTS
            if not (is_taken and is_ours):
                raise

    def follow(self) -> None:
        site = self.monitor.site
        if site.console != self.settings:
            with self._as_trouble("console", "the console cannot be served"):
                self._serve(site)
        if self.access and self.key_edits.are_ready():
            with self._as_trouble("keys", "an edit was refused, so the keys before it still hold"):
                self.access.read_keys()
                self._log_users(self.access)

    @contextmanager
    def _as_trouble(self, cause: str, consequence: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever it is, the fibre must go on being watched, and edits taken up
            self.monitor.set_trouble(
                cause, f"{consequence}: {error if isinstance(error, DaswatchError) else repr(error)}"
            )
        else:
            self.monitor.set_trouble(cause, "")

    def _log_users(self, access: Access) -> None:
        self.key_edits = Edits({access.path: access.stamp})
        self.monitor.changes.note(editor_of(access.path), "users", access.summary())

    def _serve(self, site: Site) -> None:
        self.serving.close()
        self.settings = None
        if (settings := site.console) is None:
            self.address = self.monitor.service.surroundings.console_address = ""
            return
        import uvicorn

        from daswatch.console.app import make_app
        from daswatch.console.archive import Archive
        from daswatch.console.labelling import Labelling
        from daswatch.console.retrainer import Retrainer

        if self.access is None:
            with self._as_trouble("keys", "the console is not served"):
                self.access = _access_of(site)
                self._log_users(self.access)
        if self.access is None:
            return
        listener = self.serving.enter_context(_listener(site, settings))
        if self.retrainer is None:
            archive = self.helpers.enter_context(Archive(self.monitor))
            self.retrainer = self.helpers.enter_context(Retrainer(self.monitor, Labelling(self.monitor, archive)))
        config = uvicorn.Config(
            make_app(self.monitor, settings, self.access, self.retrainer),
            ssl_certfile=settings.certificate,
            ssl_keyfile=settings.private_key,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], name="console", daemon=True)
        self.address = self.monitor.service.surroundings.console_address = settings.address_at(
            listener.getsockname()[1]
        )
        thread.start()
        self.serving.callback(thread.join, 5)
        self.serving.callback(setattr, server, "should_exit", True)
        self.settings = settings
        log.info("The console is at %s, and its keys are in %s", self.address, self.access.path)


def _listener(site: Site, settings: Console) -> socket.socket:
    try:
        return listen(settings.host, settings.port)
    except OSError as error:
        cause = f"cannot listen on {settings.host}, port {settings.port}: {error.strerror}"
        raise site.mistake("console.port", cause) from error
