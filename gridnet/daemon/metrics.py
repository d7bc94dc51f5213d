"""A router's figures for Prometheus. They name nobody, since anyone who reaches the port can read them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import trio

from gridnet.address import Endpoint
from gridnet.errors import PortInUseError, SettingsError
from gridnet_router import Router

if TYPE_CHECKING:
    from prometheus_client import Metric


@contextmanager
def serve_metrics(router: Router, address: str) -> Iterator[None]:
    try:
        from prometheus_client import CollectorRegistry, start_http_server
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
        from prometheus_client.registry import Collector
    except ImportError:
        raise SettingsError("--metrics needs the 'metrics' extra: pip install prometheus-client") from None
    token = trio.lowlevel.current_trio_token()

    class RouterCollector(Collector):
        def collect(self) -> Iterator["Metric"]:
            report = trio.from_thread.run_sync(router.report, trio_token=token)
            yield GaugeMetricFamily("gridnet_nodes", "Nodes attached", len(report.nodes))
            yield GaugeMetricFamily("gridnet_links", "Links to other routers", len(report.links))
            yield GaugeMetricFamily("gridnet_open_relays", "Connections being relayed", report.open_relays)
            yield CounterMetricFamily("gridnet_relays", "Connections relayed", report.relays)
            yield CounterMetricFamily("gridnet_relayed_bytes", "Bytes relayed", report.relayed_bytes)

    registry = CollectorRegistry()
    registry.register(RouterCollector())
    host, port = Endpoint.parse_listening(address)
    try:
        server, _ = start_http_server(port, host or "127.0.0.1", registry)
    except OSError as error:
        raise PortInUseError(f"can't serve metrics on {address}: {error.strerror}; choose another") from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
