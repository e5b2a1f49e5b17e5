"""A small HTTP server on its own thread."""

import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


class RequestHandler(BaseHTTPRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""

    def send_body(self, content_type: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        # Prevents pages from other origins from embedding the camera image.
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.end_headers()
        self.wfile.write(body)


class HttpServer(ThreadingHTTPServer):
    def __init__(
        self, family: socket.AddressFamily, address: Any, handler: type[RequestHandler]
    ) -> None:
        self.address_family = family
        super().__init__(address, handler)
        threading.Thread(target=self.serve_forever, args=(0.2,), daemon=True).start()

    def server_bind(self) -> None:
        # HTTPServer's implementation does a reverse DNS lookup, which uses the network.
        socketserver.TCPServer.server_bind(self)
        self.server_port = self.server_address[1]

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Ignore clients that disconnect during a response."""

    def close(self) -> None:
        self.shutdown()
        self.server_close()
