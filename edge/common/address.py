"""Parses and resolves network addresses."""

import socket
from typing import Any
from urllib.parse import urlsplit

from edge.common.errors import UserError

LOOPBACK = "127.0.0.1"


def resolve_address(address: str, label: str) -> tuple[socket.AddressFamily, Any]:
    """Resolve HOST:PORT, or PORT for loopback. `label` names the address in errors.

    IPv4 is preferred, because VR programs listen on it.
    """
    try:
        parts = urlsplit(f"//{address}" if ":" in address else f"//:{address}")
        if not parts.port or parts.path:
            raise ValueError
        entries = socket.getaddrinfo(parts.hostname or LOOPBACK, parts.port, type=socket.SOCK_DGRAM)
    except ValueError:
        raise UserError(
            f"The {label} address {address} is not HOST:PORT, such as 127.0.0.1:9000."
        ) from None
    except OSError as error:
        raise UserError(
            f"Cannot resolve the {label} address {address}: {error.strerror}. Check the host name."
        ) from None
    family, *_, socket_address = min(entries, key=lambda entry: entry[0] != socket.AF_INET)
    return family, socket_address
