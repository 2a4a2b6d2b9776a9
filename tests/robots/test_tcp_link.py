import json
import socket
import struct
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest
from link_doubles import FIRST_POSE, OFFSET_POSE, SECOND_POSE, TIMEOUT_S, RawClient, wait_until
from prometheus_client.parser import text_string_to_metric_families
from pydantic import ValidationError

from showonce import ShowOnceError
from showonce.calibration.pose_formats import BRANDS
from showonce.robots.client import Client
from showonce.robots.listener import ListenError
from showonce.station import FindResult, Outcome, Reason
from showonce.station.link_config import LinksConfig


def test_session_has_the_exact_reply_bytes(start_server, station):
    with RawClient(start_server().port, brand=None) as robot:
        assert station.is_warm is True
        robot.socket.sendall(b"FIND,1\nHELLO,2,1,kuka\r\nFIND,3,1\rNEXT,4\nNEXT,5\n")
        assert [robot.lines.readline() for _ in range(5)] == [
            b"(1,62,0,0,0,0,0,0,0,0,0)\n",
            b"(2,1,0,0,0,0,0,0,0,0,1)\n",
            b"(3,1,1,400,-50,30,30,0,180,0,32.5)\n",
            b"(4,1,2,512.25,80.5,12,-135,0,180,0,32.5)\n",
            b"(5,2,0,0,0,0,0,0,0,0,0)\n",
        ]


@pytest.mark.parametrize("brand", BRANDS)
def test_every_command_reaches_the_station(start_server, station, brand):
    with Client(start_server().port, brand) as robot:
        assert robot.find(2, SECOND_POSE).pose == pytest.approx(FIRST_POSE, abs=1e-5)
        assert robot.measure_offset(2).pose == pytest.approx(OFFSET_POSE, abs=1e-5)
        assert all(reply.ok for reply in (robot.teach_view(3), robot.teach_grasp(FIRST_POSE), robot.teach_background()))
        assert robot.begin_calibration().ok
        assert (robot.add_sample(SECOND_POSE).sample_count, robot.solve_calibration().error_mm) == (3, 0.125)
    assert station.calls == [
        ("find", 2, pytest.approx(SECOND_POSE, abs=1e-5)),
        ("offset", 2),
        ("teach_view", 3),
        ("teach_grasp", pytest.approx(FIRST_POSE, abs=1e-5)),
        ("teach_background",),
        ("begin_calibration",),
        ("add_sample", pytest.approx(SECOND_POSE, abs=1e-5)),
        ("solve_calibration",),
    ]


@pytest.mark.parametrize(
    ("result", "status", "outcome"),
    [
        (FindResult(Outcome.NONE), 2, "none"),
        (FindResult(Outcome.REFUSED, Reason.COVERED), 10, "refused"),
        (FindResult(Outcome.FAULT, Reason.CAMERA), 50, "fault"),
        (None, 59, "fault"),  # a station that breaks its contract
    ],
)
def test_none_refused_and_fault_are_distinct_and_have_no_pose(start_server, station, result, status, outcome):
    station.find_result, port = result, start_server().port
    with RawClient(port) as wire, Client(port) as client:
        assert wire.send_line("FIND,8") == [8, status] + [0] * 9
        assert client.find().outcome == outcome


@pytest.mark.field_report(30)
def test_queued_picks_do_not_outlive_a_trigger_or_a_connection(start_server, station):
    port = start_server().port
    with RawClient(port) as robot, RawClient(port) as other:
        robot.send_line("FIND,2")
        assert other.send_line("STATUS,2")[:2] == [2, 1]
        assert other.send_line("NEXT,3")[:2] == [3, 49]
        assert robot.send_line("NEXT,3")[:3] == [3, 1, 2]

        for client, trigger in (other, "FIND,5"), (robot, "OFFSET,5"):
            robot.send_line("FIND,4")
            client.send_line(trigger)
            assert robot.send_line("NEXT,6")[:2] == [6, 49]

        robot.send_line("FIND,7")
        find_result, station.find_result = station.find_result, FindResult(Outcome.FAULT, Reason.CAMERA)
        robot.send_line("FIND,8")
        assert robot.send_line("NEXT,9")[:2] == [9, 49]
        station.find_result = find_result
        robot.send_line("FIND,10")
    with RawClient(port) as robot:
        assert robot.send_line("NEXT,11")[:2] == [11, 49]


def test_an_emptied_queue_does_not_hide_refused_parts(start_server, station):
    station.find_result = FindResult(
        Outcome.OK, picks=station.find_result.picks[:1], refusals=(SimpleNamespace(reason=Reason.CUT),)
    )
    with RawClient(start_server().port) as robot:
        assert [robot.send_line(line)[1] for line in ("FIND,2", "NEXT,3")] == [1, 11]


def test_split_overlong_and_garbage_lines_get_one_reply_each(start_server):
    with RawClient(start_server().port) as robot:
        for byte in b"FIND,2,1\r\n":
            robot.socket.sendall(bytes([byte]))
            time.sleep(0.001)
        robot.socket.sendall(b"FIND,3," + b"7" * 100_000 + b"FIND,9\n\xff\xfe\x1b[2J\nFIND,4\n")
        assert [robot.read_reply()[:2] for _ in range(4)] == [[2, 1], [3, 61], [0, 60], [4, 1]]


@pytest.mark.parametrize("reset", [False, True])
def test_disconnect_mid_line_executes_nothing(start_server, station, reset):
    server = start_server()
    with RawClient(server.port) as client:
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
        client.socket.sendall(b"FIND,2,1")
    wait_until(lambda: server.get_health()["connections"] == 0)
    assert station.calls == []
    with RawClient(server.port) as robot:
        assert robot.send_line("FIND,2")[1] == 1


def test_stalled_clients_are_dropped_and_idle_ones_kept(start_server):
    server = start_server({"stall_s": 0.2})
    with RawClient(server.port) as idle, RawClient(server.port) as mid_line, RawClient(server.port) as non_reading:
        non_reading.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        for end in server.links["tcp"]._connections:
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        mid_line.socket.sendall(b"FIND,")
        non_reading.socket.setblocking(False)

        def are_both_dropped():
            with suppress(OSError):
                non_reading.socket.send(b"?\n" * 1000)
            return server.get_health()["connections"] == 1

        wait_until(are_both_dropped)
        assert mid_line.read_reply() is None
        assert idle.send_line("FIND,2")[1] == 1


def test_status_is_answered_while_another_request_is_busy(start_server, station):
    port, station.reason = start_server().port, Reason.CAMERA
    station.can_reply.clear()
    with RawClient(port) as robot, RawClient(port) as monitor:
        robot.socket.sendall(b"FIND,2\n")
        wait_until(lambda: station.calls)
        assert monitor.send_line("STATUS,2")[1] == 50
        station.can_reply.set()
        assert robot.read_reply()[:2] == [2, 1]


def test_connection_over_the_limit_gets_too_many_connections(start_server):
    server = start_server({"max_connections": 2})
    with RawClient(server.port) as first:
        with RawClient(server.port), RawClient(server.port, brand=None) as third:
            assert (third.read_reply()[:2], third.read_reply()) == ([0, 66], None)
            assert first.send_line("FIND,2")[1] == 1
        wait_until(lambda: server.get_health()["connections"] == 1)
        RawClient(server.port).close()


def test_only_listed_robots_are_allowed(start_server, station):
    port = start_server(robots=["127.0.0.2"]).port
    with RawClient(port, brand=None) as unlisted_client, RawClient(port, source="127.0.0.2") as robot:
        assert unlisted_client.read_reply() is None
        assert robot.send_line("FIND,2")[1] == 1
    with pytest.raises(ShowOnceError, match="the station at"):
        Client(port)


def test_loopback_is_the_default_and_anything_else_needs_a_list():
    assert LinksConfig().listen.is_loopback
    assert not LinksConfig().is_allowed("192.0.2.7")
    with pytest.raises(ValidationError, match="robots = "):
        LinksConfig(listen="0.0.0.0")


def test_http_request_body_is_not_executed(start_server, station):
    with RawClient(start_server().port, brand=None) as browser:
        browser.socket.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nHELLO,1,1,ur\nBEGIN,2\n")
        assert (browser.read_reply()[1], browser.read_reply(), station.calls) == (60, None, [])


def test_port_in_use_is_named_and_no_thread_leaks(start_server):
    port, threads = start_server().port, threading.active_count()
    for link in "health", "modbus":
        with pytest.raises(ListenError, match=f"127.0.0.1:{port}"):
            start_server(**{link: {"port": port}})
    wait_until(lambda: threading.active_count() <= threads)


def test_closing_lets_the_request_in_progress_finish(start_server, station):
    server = start_server()
    station.can_reply.clear()
    with RawClient(server.port) as robot:
        robot.socket.sendall(b"FIND,2\nFIND,3\n")
        wait_until(lambda: station.calls)
        (closer := threading.Thread(target=server.close)).start()
        wait_until(server.links["tcp"].closing.is_set)
        station.can_reply.set()
        assert (robot.read_reply()[:2], robot.read_reply()) == ([2, 1], None)
        closer.join()


def test_health_and_metrics(start_server, station):
    server = start_server(health={"port": 0})

    def fetch_path(path):
        with closing(HTTPConnection("127.0.0.1", server.ports["health"], timeout=TIMEOUT_S)) as http:
            http.request("GET", path)
            response = http.getresponse()
            return response.status, response.read().decode()

    with RawClient(server.port) as robot:
        robot.send_line("nonsense")
        families = text_string_to_metric_families(fetch_path("/metrics")[1])
        metrics = {(sample.name, *sample.labels.values()): sample.value for f in families for sample in f.samples}
    assert metrics["showonce_ready",] == metrics["showonce_connections",] == 1
    assert metrics["showonce_replies_total", "tcp", "unreadable"] == 1
    assert metrics["showonce_refusals_total", "covered"] == 2
    assert metrics["showonce_cycle_seconds", "50"] == 0.003
    assert (fetch_path("/health")[0], fetch_path("/")[0]) == (200, 404)
    station.reason = Reason.CAMERA
    status, body = fetch_path("/health")
    assert (status, json.loads(body)["problems"]) == (503, {"camera": "the cable is unplugged"})
