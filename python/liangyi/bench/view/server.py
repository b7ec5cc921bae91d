"""Serves the page. It uses no websocket, so it works under any name that reaches the machine."""

from __future__ import annotations

import contextlib
import http.server
import socket
import socketserver
import threading
from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import urlsplit

from liangyi.bench.errors import BenchError

PAGE = "/visualization"


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, host: str, port: int, render: Callable[[], str]) -> None:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        self.address_family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        super().__init__((str(address[0]), port), _Handler)
        self.render = render
        self.rendering = threading.Lock()
        name = socket.gethostname() if host in ("0.0.0.0", "::") else host
        self.url = f"http://{f'[{name}]' if ':' in name else name}:{self.server_address[1]}{PAGE}"


def listen(host: str, port: int, render: Callable[[], str]) -> Server:
    """`render` is called for each request, so reloading shows a run that is still going on."""
    try:
        return Server(host, port, render)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "it is not the name of a host"
        raise BenchError(f"cannot listen on {host!r}, port {port}: {cause}") from None


class _Handler(http.server.BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        path = urlsplit(self.path).path.rstrip("/")
        if path == "":
            self._reply(HTTPStatus.FOUND, "", Location=PAGE)
        elif path != PAGE:
            self._reply(HTTPStatus.NOT_FOUND, f"The page is at {PAGE}")
        else:
            try:
                with self.server.rendering:
                    page = self.server.render()
                self._reply(HTTPStatus.OK, page, kind="html")
            except BenchError as error:
                self._reply(HTTPStatus.INTERNAL_SERVER_ERROR, str(error))

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not worth a line each."""

    def _reply(self, status: HTTPStatus, text: str, kind: str = "plain", **headers: str) -> None:
        body = text.encode(errors="replace")
        self.send_response(status)
        self.send_header("Content-Type", f"text/{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        for name, value in headers.items():
            self.send_header(name, value)
        with contextlib.suppress(ConnectionError):  # The browser has gone.
            self.end_headers()
            self.wfile.write(body)
