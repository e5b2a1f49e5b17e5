"""A minimal RTSP server on loopback, which plays one MPEG-TS file over TCP."""

import http.client
import socketserver
import struct
import threading
import time
from contextlib import contextmanager

_DESCRIPTION = "v=0\r\ns=test\r\nt=0 0\r\nm=video 0 RTP/AVP 33\r\na=control:track\r\n"
_PAYLOAD_BYTES = 7 * 188


@contextmanager
def serve_rtsp(path):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            method = None
            while method != b"PLAY":
                method, headers = (
                    self.rfile.readline().split()[0],
                    http.client.parse_headers(self.rfile),
                )
                body = _DESCRIPTION * (method == b"DESCRIBE")
                self.wfile.write(
                    f"RTSP/1.0 200 OK\r\nCSeq: {headers['CSeq']}\r\nSession: 1\r\n"
                    "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
                    f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
                )
            data = path.read_bytes()
            for number, start in enumerate(range(0, len(data), _PAYLOAD_BYTES)):
                packet = (
                    struct.pack(">BBHII", 0x80, 33, number, 0, 1) + data[start:][:_PAYLOAD_BYTES]
                )
                self.wfile.write(b"$\0" + struct.pack(">H", len(packet)) + packet)
                time.sleep(0.001)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield f"rtsp://127.0.0.1:{server.server_address[1]}/camera"
