"""`/health` and Prometheus `/metrics` over HTTP. Neither captures a frame or waits for a request in progress."""

from __future__ import annotations

import json
import logging
import statistics
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from ipaddress import IPv4Address
from typing import Any, ClassVar

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from showonce.robots.links.base import LinkConfig, LinkHost, Port
from showonce.robots.listener import Listener

log = logging.getLogger(__name__)
_MAX_CONNECTIONS = 16
_BUSY_REPLY = b"HTTP/1.0 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n"


class HealthConfig(LinkConfig):
    port: Port = 9464
    monitors: tuple[IPv4Address, ...] = ()  # allowed in addition to the robots and this computer


class HealthLink(Listener):
    config_type: ClassVar[type[LinkConfig]] = HealthConfig

    def __init__(self, host: LinkHost, config: HealthConfig) -> None:
        self.host, self.registry, links = host, CollectorRegistry(), host.config
        self.registry.register(_StationCollector(host))
        ProcessCollector(registry=self.registry)

        def is_allowed(address: str) -> bool:
            peer = IPv4Address(address)
            return links.is_allowed(address) or peer in config.monitors or peer == links.listen or peer.is_loopback

        super().__init__((str(links.listen), config.port), _RequestHandler, is_allowed, _MAX_CONNECTIONS, _BUSY_REPLY)


class _RequestHandler(BaseHTTPRequestHandler):
    server: HealthLink
    timeout = 5

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/health":
                health = self.server.host.get_health()
                status = HTTPStatus.OK if health["ready"] else HTTPStatus.SERVICE_UNAVAILABLE
                self._send_body(status, "application/json", json.dumps(health).encode())
            case "/metrics":
                self._send_body(HTTPStatus.OK, "text/plain; version=0.0.4", generate_latest(self.server.registry))
            case _:
                self._send_body(HTTPStatus.NOT_FOUND, "text/plain", b"try /health or /metrics\n")

    def _send_body(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{content_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        log.debug("%r", format % args)


class _StationCollector(Collector):
    def __init__(self, host: LinkHost) -> None:
        self._host = host

    def collect(self) -> Iterator[Metric]:
        dispatcher, health = self._host.dispatcher, self._host.get_health()
        status = dispatcher.station.get_status()
        yield GaugeMetricFamily("showonce_ready", "1 when the station can pick", health["ready"])
        yield GaugeMetricFamily("showonce_connections", "Robots connected over TCP", health["connections"])
        yield CounterMetricFamily(
            "showonce_rejected_connections", "Not listed, or over the limit", health["rejected_connections"]
        )
        yield CounterMetricFamily("showonce_journal_dropped", "Requests not journalled", status.journal_dropped)
        for name, description, label, counts in (
            ("requests", "Requests to the station", "outcome", status.counts.outcomes),
            ("refusals", "Parts refused", "reason", status.counts.refusals),
            ("faults", "Faults of the station", "reason", status.counts.faults),
        ):
            family = CounterMetricFamily(f"showonce_{name}", description, labels=[label])
            for key, count in counts.items():
                family.add_metric([key], count)
            yield family
        replies = CounterMetricFamily("showonce_replies", "Replies to robots and PLCs", labels=["link", "status"])
        for labels, count in dispatcher.get_reply_counts().items():
            replies.add_metric(labels, count)
        yield replies
        cycle = GaugeMetricFamily("showonce_cycle_seconds", "Frame to result, latest requests", labels=["percentile"])
        if cycles_ms := status.counts.cycle_ms:
            percentiles = statistics.quantiles(cycles_ms * 2, n=100, method="inclusive")  # it needs two values
            for percentile in (50, 99):
                cycle.add_metric([str(percentile)], percentiles[percentile - 1] / 1000)
        yield cycle
