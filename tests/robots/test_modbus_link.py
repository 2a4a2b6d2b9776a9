import re
import socket
import subprocess

import pytest
from link_doubles import FIRST_POSE, TIMEOUT_S, wait_until
from pymodbus.client import ModbusTcpClient

from showonce.robots.links import modbus_server
from showonce.robots.listener import enable_keepalive


@pytest.fixture
def mbpoll(require_program):
    def run_mbpoll(port, address, *options, write=()):
        command = [
            require_program("mbpoll"),
            "-0",
            "-1",
            "-o",
            "10",
            "-p",
            port,
            "-r",
            address,
            *options,
            "127.0.0.1",
            "--",
            *write,
        ]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=TIMEOUT_S)
        return (
            None if done.returncode else [float(value) for value in re.findall(r"^\[\d+\]:\s+(\S+)", done.stdout, re.M)]
        )

    return run_mbpoll


def wait_for_reply(plc, id):
    return wait_until(lambda: (words := plc.read_holding_registers(100, count=22).registers)[0] == id and words)


@pytest.mark.parametrize(("order", "flags"), [("high-first", ["-B"]), ("low-first", [])])
def test_mbpoll_finds_a_part_and_sends_a_pose(start_server, station, mbpoll, order, flags):
    port = start_server(modbus={"port": 0, "word_order": order}).ports["modbus"]
    floats = ("-t", "4:float", *flags)
    assert mbpoll(port, 120, *floats) == [1234.5]
    mbpoll(port, 0, write=(7, 1, 2))
    wait_until(lambda: mbpoll(port, 100, "-c", 4) == [7, 1, 1, 1])
    assert mbpoll(port, 104, "-c", 8, *floats) == [400, -50, 30, 180, 0, 30, 0, 32.5]

    mbpoll(port, 4, *floats, write=(400, -50, 30, 180, 0, 30))
    mbpoll(port, 0, write=(8, 9))
    wait_until(lambda: mbpoll(port, 100, "-c", 2) == [8, 1])
    assert station.calls == [("find", 2, None), ("add_sample", pytest.approx(FIRST_POSE))]
    assert mbpoll(port, 101, write=(1,)) is None  # the reply cannot be forged
    assert mbpoll(port, 0, "-t", 0, write=(1,)) is None


@pytest.mark.field_report(30)
def test_plc_never_reads_the_reply_to_an_earlier_request(start_server, station):
    port = start_server(modbus={"port": 0}).ports["modbus"]
    with ModbusTcpClient("127.0.0.1", port=port, timeout=TIMEOUT_S) as plc:
        plc.write_registers(0, [1, 1, 0])
        wait_for_reply(plc, 1)
        plc.write_registers(0, [1, 1, 0])  # the next scan
        plc.write_registers(0, [2, 2, 0])
        assert (wait_for_reply(plc, 2)[1:3], len(station.calls)) == ([1, 2], 1)

        station.can_reply.clear()
        plc.write_registers(0, [3, 1, 0])
        assert plc.read_holding_registers(100, count=20).registers == [0, 0, 0, 1] + [0] * 16
        plc.write_registers(0, [4, 77, 0])  # abandons request 3
        assert wait_for_reply(plc, 4)[1] == 60
        station.can_reply.set()
        plc.write_registers(0, [5, 1, 0])
        wait_for_reply(plc, 5)
    with ModbusTcpClient("127.0.0.1", port=port, timeout=TIMEOUT_S) as plc:
        plc.write_registers(0, [6, 2, 0])
        assert wait_for_reply(plc, 6)[1] == 49
        plc.write_registers(0, [7, 9, 0, 0, 0x7FC0])  # a pose with NaN
        assert wait_for_reply(plc, 7)[1] == 64


def test_unlisted_peer_and_invalid_frames_do_not_affect_the_plc(start_server, station):
    port = start_server(modbus={"port": 0}, robots=["127.0.0.1"]).ports["modbus"]
    with ModbusTcpClient("127.0.0.1", port=port, timeout=TIMEOUT_S) as plc:
        with socket.create_connection(("127.0.0.1", port), TIMEOUT_S, ("127.0.0.2", 0)) as unlisted_client:
            try:
                unlisted_client.sendall(bytes.fromhex("0001 0000 000b 01 10 0000 0002 04 0009 0001"))
                assert unlisted_client.recv(100) == b""
            except ConnectionError:
                pass
        with socket.create_connection(("127.0.0.1", port), TIMEOUT_S) as invalid_client:
            invalid_client.sendall(bytes(range(256)) * 8)
            plc.write_registers(0, [1, 1, 3])
            assert wait_for_reply(plc, 1)[1] == 1
    assert station.calls == [("find", 3, None)]


def test_connections_use_tcp_keepalive(start_server, monkeypatch):
    keepalive_values = []

    def enable_and_read_keepalive(connection):
        enable_keepalive(connection)
        keepalive_values.append(connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))

    monkeypatch.setattr(modbus_server, "enable_keepalive", enable_and_read_keepalive)
    with socket.create_connection(("127.0.0.1", start_server(modbus={"port": 0}).ports["modbus"]), TIMEOUT_S):
        assert all(wait_until(lambda: keepalive_values))
