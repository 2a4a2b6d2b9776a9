import os
import struct
from contextlib import closing, suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from link_doubles import FIRST_POSE, OFFSET_POSE, TIMEOUT_S, wait_until
from yaskawa_doubles import MockController, encode_hses_reply
from yrcom.hses_client import HsesClient, PositionVar
from yrcom.yaskawa_client import VarType, YaskawaClient

from showonce.calibration import PoseFormat
from showonce.robots.links.yaskawa import ethernet_server, hses
from showonce.robots.links.yaskawa.controller import ControllerError, Position
from showonce.station import FindResult, Outcome, Reason

fuzz_settings = settings(derandomize=True, database=None, deadline=None, max_examples=int(os.environ.get("FUZZ", 150)))
REFERENCE_PACKET = bytes.fromhex("""
    59455243 20003400 03010001 00000000 39393939 39393939 7f000a00 00020000
    11000000 04000000 00000000 00000000 00000000 801a0600 b03cffff 30750000
    40771b00 00000000 e0930400 00000000 00000000""")
POSITION = Position(FIRST_POSE, "robot", configuration=4)


@pytest.fixture(params=["hses", "ethernet-server"])
def mock(request):
    with closing(MockController(request.param)) as controller:
        yield controller


@pytest.fixture
def timeout_s():
    return TIMEOUT_S


@pytest.fixture
def run_job(mock, start_server, timeout_s):
    """run_job(command, subject) follows the example job's handshake, and returns status, part and value."""

    def send_request(command, subject=0):
        send_request.id += 1
        for number, value in (10, 0), (16, 0), (11, command), (12, subject), (10, send_request.id):
            mock.integers[number] = value
        wait_until(lambda: mock.integers[16] == send_request.id)
        return [mock.integers[number] for number in (13, 14, 15)]

    link = {"address": "127.0.0.1", "port": mock.port, "protocol": mock.protocol, "poll_s": 0.005}
    send_request.id, send_request.server = 0, start_server(yaskawa=link | {"timeout_s": timeout_s})
    yield send_request
    send_request.server.close()


def test_hses_requests_equal_the_reference_packet_and_an_independent_clients():
    with closing(MockController("hses")) as mock:
        with closing(hses.HsesController("127.0.0.1", mock.port, TIMEOUT_S)) as controller:
            controller.write_position(10, POSITION)
            assert controller.read_position(10).pose == pytest.approx(FIRST_POSE)
            controller.write_integer(16, -7)
            assert controller.read_integer(16) == -7
            assert controller.read_current_position("base").tool == 3
        with HsesClient("127.0.0.1", mock.port, TIMEOUT_S) as reference_client:
            reference_client.write_position_var(
                10, PositionVar(17, 4, axes=[400_000, -50_000, 30_000, 1_800_000, 0, 300_000])
            )
            reference_client.read_position_var(10)
            reference_client.write_i_var(16, -7)
            reference_client.read_i_var(16)
            reference_client.read_position(101)
    assert mock.requests[0] == REFERENCE_PACKET
    padded = mock.requests[7]  # it pads a 16-bit value to four bytes, where other drivers do not
    mock.requests[7] = padded[:6] + b"\2" + padded[7:34]
    assert mock.requests[:5] == mock.requests[5:]


def test_ethernet_server_requests_equal_an_independent_clients():
    with closing(MockController("ethernet-server")) as mock:
        with closing(ethernet_server.EthernetServerController("127.0.0.1", mock.port, TIMEOUT_S)) as controller:
            controller.write_and_verify_position(10, POSITION)
            controller.write_integer(16, -7)
            assert controller.read_integer(16) == -7
            assert controller.read_current_position("robot").configuration == 5
        with YaskawaClient("127.0.0.1", mock.port, TIMEOUT_S) as reference_client:
            reference_client.send_start(-1)
            values = [1, 1, "400.000", "-50.000", "30.000", "180.0000", "0.0000", "30.0000", 4, 0]
            reference_client.write_variable(VarType.ROBOT_POS, 10, values, persistent=True)
            reference_client.read_variable(VarType.ROBOT_POS, 10, persistent=True)
            reference_client.write_variable(VarType.INTEGER, 16, -7, persistent=True)
            reference_client.read_variable(VarType.INTEGER, 16, persistent=True)
            reference_client.read_position_cartesian(1, persistent=True)
    assert mock.requests[:6] == mock.requests[6:]


def test_the_pose_is_written_and_read_back_before_the_flag_and_nothing_moves(run_job, mock, station):
    assert run_job(1, 2) == [1, 1, 325]
    assert station.calls == [("find", 2, pytest.approx(FIRST_POSE))]
    assert mock.positions[10] == [0, 400, -50, 30, 180, 0, 30, 4, 3]  # frame, configuration and tool as taught
    assert mock.events == ["read P11", "write P10", "read P10", "write I13", "write I14", "write I15", "write I16"]
    assert run_job(2) == [1, 2, 325]
    if mock.protocol == "hses":
        assert {packet[24] for packet in mock.requests} == {0x75, 0x7B, 0x7F}
    else:
        assert {request.split()[1] for request in mock.requests[1:]} == {b"LOADV", b"SAVEV", b"RPOSC"}


def test_offset_writes_the_absolute_goal_and_sample_reads_the_current_pose(run_job, mock, station):
    assert run_job(3, 1)[0] == run_job(9)[0] == 1
    assert PoseFormat.YASKAWA.decode(mock.positions[10][1:7]) == pytest.approx(FIRST_POSE @ OFFSET_POSE, abs=1e-3)
    assert station.calls[-1] == ("add_sample", pytest.approx(FIRST_POSE))
    mock.current[-1] = 0
    assert run_job(9)[0] == 64  # another tool is active


def test_no_failure_is_flagged_as_a_pick(run_job, mock, station):
    mock.drift_mm = 0.1
    assert run_job(1)[0] == 67
    assert run_job(99)[0] == 60
    station.find_result = FindResult(Outcome.REFUSED, Reason.COVERED)
    assert run_job(1)[0] == 10
    mock.positions[11][0] = None
    assert run_job(1)[0] == 64


@pytest.mark.field_report(30)
@pytest.mark.parametrize("timeout_s", [0.5])
def test_a_lost_controller_is_reported_and_its_queue_dropped(run_job, mock):
    wait_until(lambda: run_job.server.get_health()["ready"])  # until its first poll ends, it is "not connected yet"
    assert run_job(1)[0] == 1
    mock.silent = True
    wait_until(lambda: "yaskawa" in run_job.server.get_health()["problems"])
    mock.silent = False
    assert run_job(2)[0] == 49
    assert run_job(1)[0] == 1
    wait_until(lambda: run_job.server.get_health()["ready"])


def test_abandoned_request_is_not_flagged(run_job, mock, station):
    station.can_reply.clear()
    mock.integers.update({11: 1, 10: 50})
    wait_until(lambda: station.calls)
    mock.integers[10] = 0
    station.can_reply.set()
    assert run_job(4)[0] == 1
    assert mock.events.count("write I16") == 1


def test_hses_ignores_a_late_reply_retries_and_reads_the_status():
    with (
        closing(MockController("hses")) as mock,
        closing(hses.HsesController("127.0.0.1", mock.port, 1.0)) as controller,
    ):
        mock.integers[5], mock.drop_next_reply = 42, True
        assert controller.read_integer(5) == 42
        with pytest.raises(ControllerError, match="added status B001"):
            controller.read_position(99)
    with pytest.raises(ControllerError, match="status 28"):
        hses.parse_reply(encode_hses_reply(1, b"", status=0x28), 1)


@fuzz_settings
@given(st.lists(st.tuples(st.integers(0, 83), st.integers(0, 255))), st.integers(0, 84) | st.just(84))
def test_fuzz_hses_replies(changes, length):
    packet = bytearray(encode_hses_reply(1, REFERENCE_PACKET[32:]))
    for index, byte in changes:
        packet[index] = byte
    with suppress(ControllerError):
        if (data := hses.parse_reply(bytes(packet[:length]), 1)) is not None:
            assert (packet[:4], packet[11], packet[25]) == (b"YERC", 1, 0)
            assert hses.parse_position(data, "P010").pose[0, 3] == struct.unpack_from("<i", packet, 52)[0] / 1000


@fuzz_settings
@given(
    st.text()
    | st.lists(st.sampled_from(["1", "0", "-4.5", "nan", "1e400", "", "\x1c1", "99999"]), min_size=8).map(",".join)
)
def test_fuzz_ethernet_server_answers(text):
    for reply in text, f"1,0,{text}":
        with suppress(ControllerError):
            assert np.isfinite(ethernet_server.parse_variable(reply, "P010").pose).all()
    with suppress(ControllerError):
        assert abs(ethernet_server.parse_integer(text)) <= 2**15
