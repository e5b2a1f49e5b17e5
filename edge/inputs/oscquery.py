"""VRChat sends the head's pose only to a service that asks for it over OSCQuery."""

import json
import socket
from typing import Any

from zeroconf import ServiceInfo, Zeroconf

from edge.common.errors import UserError
from edge.common.http_server import HttpServer, RequestHandler
from edge.inputs.headset_udp import VRCHAT_ADDRESS, VRCHAT_DEVICES, UdpPoseSource

_SERVICE_NAME = "SegDepth-Edge"


def _build_address_tree() -> dict[str, Any]:
    root: dict[str, Any] = {"FULL_PATH": "/", "ACCESS": 0}
    for address in map(VRCHAT_ADDRESS.format, VRCHAT_DEVICES):
        node, path = root, ""
        for name in address.split("/")[1:]:
            path += f"/{name}"
            node = node.setdefault("CONTENTS", {}).setdefault(
                name, {"FULL_PATH": path, "ACCESS": 0}
            )
        node |= {"ACCESS": 2, "TYPE": "ffffff"}
    return root


class OscQueryPoseSource(UdpPoseSource):
    """Advertises itself by mDNS, on the interface that it listens on only."""

    def __init__(self, host: str) -> None:
        super().__init__(f"{host}:1", uses_free_port=True)
        self.advice = (
            "In VRChat, turn on OSC, and under Tracking & IK turn on "
            '"Allow Sending Head and Wrist VR Tracking OSC Data".'
        )
        host, port = self.address
        if host == "0.0.0.0" or ":" in host:
            super().close()
            raise UserError(
                f"VRChat cannot send to {host}. Give `headset` this machine's IPv4 address."
            )
        host_info = {
            "NAME": _SERVICE_NAME,
            "OSC_IP": host,
            "OSC_PORT": port,
            "OSC_TRANSPORT": "UDP",
        }

        class Handler(RequestHandler):
            def do_GET(self) -> None:
                body = host_info if "HOST_INFO" in self.path else _build_address_tree()
                self.send_body("application/json", json.dumps(body).encode())

        self._server = HttpServer(socket.AF_INET, (host, 0), Handler)
        self._zeroconf = Zeroconf(interfaces=[host])
        for service_type, service_port in (
            ("_oscjson._tcp", self._server.server_port),
            ("_osc._udp", port),
        ):
            name = f"{_SERVICE_NAME}-{port}.{service_type}.local."
            info = ServiceInfo(
                f"{service_type}.local.", name, service_port, parsed_addresses=[host]
            )
            self._zeroconf.register_service(info, cooperating_responders=True)
        self.description += ", advertised to VRChat"

    def close(self) -> None:
        self._zeroconf.close()
        self._server.close()
        super().close()
