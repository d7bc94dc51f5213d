"""What an interface gives the workloads."""

import ssl
from contextlib import nullcontext
from dataclasses import dataclass

BACKLOG = 4096
PORT = 7  # on the grid


@dataclass
class End:
    """Subclasses add `run`, `in_thread`, `together`, `serve` and `connect`.

    Their connections have trio's `send_all`, `receive_some` and `aclose`.
    """

    host: str = "127.0.0.1"  # where a server listens
    target: list | None = None  # what a driver connects to
    certificate: str | None = None  # with its key; asks for TLS
    resume_tls: bool = False
    encrypt: bool = True
    routers: int = 0  # how many must carry the data
    relay: str | None = None

    def opened(self):
        return nullcontext()

    def tls(self, *, server):
        """TLS 1.3 in which each end proves itself, as on the grid, with a P-256 key and no chain."""
        if not self.certificate:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_cert_chain(self.certificate)
        context.load_verify_locations(self.certificate)
        if server:
            context.num_tickets = int(self.resume_tls)
        return context
