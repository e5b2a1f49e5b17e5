"""A live view in a browser, since a Jetson usually has no screen. It draws only on request."""

import ipaddress
import json
import socket
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import cv2

from edge.common.address import resolve_address
from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.common.http_server import HttpServer, RequestHandler
from edge.geometry.skeleton import BELOW_HIPS, BONES, UPPER_BODY
from edge.imaging.overlay import POINT_COLOURS
from edge.outputs.drawing import draw_camera_panel, get_skull_centre
from edge.outputs.monitor import RunMonitor
from edge.tracking.result import Result
from edge.tracking.world import WorldPose


class PreviewServer:
    def __init__(self, address: str, monitor: RunMonitor) -> None:
        allowed_hosts = {
            "localhost",
            socket.gethostname().lower(),
            f"{socket.gethostname().lower()}.local",
        }
        allowed_hosts.add(address.rpartition(":")[0].lower())

        class Handler(RequestHandler):
            def do_GET(self) -> None:
                # Prevents DNS rebinding, by which another site could read the camera.
                host = urlsplit(f"//{self.headers['Host']}").hostname or ""
                if host not in allowed_hosts and not _is_ip_address(host):
                    self.send_error(HTTPStatus.FORBIDDEN)
                elif self.path == "/":
                    page = Path(__file__).with_suffix(".html").read_bytes()
                    self.send_body("text/html; charset=utf-8", page)
                elif self.path == "/frame.jpg" and (result := monitor.latest):
                    jpeg = cv2.imencode(".jpg", draw_camera_panel(result))[1]
                    self.send_body("image/jpeg", jpeg.tobytes())
                elif self.path == "/state.json" and (result := monitor.latest):
                    state = json.dumps(_describe_state(monitor, result))
                    self.send_body("application/json", state.encode())
                else:
                    self.send_error(HTTPStatus.NOT_FOUND)

        family, socket_address = resolve_address(address, "preview")
        try:
            self._server = HttpServer(family, socket_address, Handler)
        except OSError as error:
            raise UserError(
                f"Cannot serve the preview at {address}: {error.strerror}. Use another port."
            ) from None
        host = f"[{socket_address[0]}]" if family == socket.AF_INET6 else socket_address[0]
        self.name = f"preview at http://{host}:{socket_address[1]}/"

    def close(self) -> None:
        self._server.close()


def _describe_state(monitor: RunMonitor, result: Result) -> dict[str, object]:
    source, confidence = monitor.source, result.pose.confidence
    rows = [
        ("Camera", source.description if result.frame.image is not None else "No signal"),
        ("Frame rate", f"{monitor.frame_rate:.0f} fps, {source.dropped_count} dropped"),
        ("Latency", f"{1000 * monitor.latency:.1f} ms from capture to pose"),
        ("Confidence", "None" if confidence is None else _describe_confidence(confidence)),
        ("Headset", _describe_headset(monitor, result)),
    ]
    for sink in monitor.outputs:
        rows.append(
            (sink.name, sink.problem or ("Active" if result.world else "Waiting for a pose"))
        )
    summary = "Tracking."
    if not monitor.outputs:
        summary += " Nothing is sent: to drive an avatar, add `osc`, `vmt` or `vmc`."
    return {
        "advice": monitor.get_advice(),
        "summary": summary,
        "rows": rows,
        "body": result.world and _describe_body(result.world),
    }


def _describe_confidence(confidence: Array) -> str:
    return (
        f"{confidence[UPPER_BODY].mean():.0%} upper body, {confidence[BELOW_HIPS].mean():.0%} legs"
    )


def _describe_headset(monitor: RunMonitor, result: Result) -> str:
    if not monitor.headset:
        return "None, so up and the floor are estimated. Add `headset`."
    if not (pose := result.headset_pose):
        return f"Waiting for {monitor.headset.description}"
    hand_count = sum(wrist is not None for wrist in pose.wrists)
    return f"Receiving {monitor.headset.description}, with {hand_count} of 2 hands"


def _describe_body(world: WorldPose) -> dict[str, object]:
    points = (world.points - (0, world.floor, 0)).round(3).tolist()
    colours = ["#{2:02x}{1:02x}{0:02x}".format(*POINT_COLOURS[child]) for _, child in BONES]
    return {
        "bones": [(points[a], points[b], c) for (a, b), c in zip(BONES, colours, strict=True)],
        "skull": (get_skull_centre(world) - (0, world.floor, 0)).tolist(),
        "centre": [world.bones.positions[0].x, world.bones.positions[0].z],
    }


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
