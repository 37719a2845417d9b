"""The monitor's HTTP server: on loopback, and with nothing but GET."""

import sys
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock
from typing import Any

from markupsafe import Markup
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from grainsort.errors import GrainsortError
from grainsort.lots.lot import Lot
from grainsort.reports import history, page, wording
from grainsort.reports.monitor.metrics import Metrics
from grainsort.reports.monitor.poller import Poller

_PLOT_SECONDS = 5.0  # A plot takes a tenth of a second, perhaps on the host that is sorting.
_HOSTS = {"127.0.0.1", "localhost"}
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; "
    "style-src 'unsafe-inline'; frame-ancestors 'none'"
)
_TEMPLATES = {
    "/": ("monitor.html", "text/html"),
    "/live": ("live.html", "text/html"),
    "/monitor.js": ("monitor.js", "text/javascript"),
}


class Web(ThreadingHTTPServer):
    allow_reuse_address = sys.platform != "win32"  # There it would let two monitors share a port.

    def __init__(self, port: int, poller: Poller) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise GrainsortError(
                f"the monitor cannot use port {port} ({error.strerror}): give another with --port"
            ) from None
        self.registry = CollectorRegistry()
        self.registry.register(Metrics(poller))
        self._poller, self._drawing = poller, Lock()
        self._drawn: tuple[Lot, float, Markup] | None = None

    def render(self, template: str) -> str:
        values = {"reading": self._poller.reading, "followed": self._poller.lot_id}
        return page.render(
            "grainsort.reports", template, wording=wording, plot=self._plot, **values
        )

    def _plot(self, lot: Lot) -> Markup:
        with self._drawing:
            if self._drawn:
                shown, at, plot = self._drawn
                alike = (shown.id, shown.alarms, shown.withheld) == (
                    lot.id,
                    lot.alarms,
                    lot.withheld,
                )
                if alike and (
                    shown.history == lot.history or time.monotonic() < at + _PLOT_SECONDS
                ):
                    return plot
            self._drawn = lot, time.monotonic(), history.plot(lot, (9, 4.2), font_size=14)
            return self._drawn[2]


class _Handler(BaseHTTPRequestHandler):
    server: Web
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        # Another site can point its own name at 127.0.0.1, and so read us from a browser.
        if self.headers.get("Host", "").lower().partition(":")[0] not in _HOSTS:
            self.send_error(HTTPStatus.FORBIDDEN, "Use 127.0.0.1 or localhost")
        elif path == "/metrics":
            encode, kind = choose_encoder(self.headers.get("Accept", ""))
            self._send(encode(self.server.registry), kind)
        elif path in _TEMPLATES:
            template, kind = _TEMPLATES[path]
            self._send(self.server.render(template).encode(), f"{kind}; charset=utf-8")
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send(self, body: bytes, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A page asks every second, which is not worth a line."""
