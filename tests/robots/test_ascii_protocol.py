import os
import re
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from showonce.calibration import PoseFormat, rigid
from showonce.calibration.pose_formats import BRANDS
from showonce.robots.ascii_protocol import (
    MAX_LINE_BYTES,
    LineSplitter,
    format_reply,
    format_request,
    parse_reply,
    parse_request,
)
from showonce.robots.messages import BadRequestError, Command, PickReply, Request, StatusCode
from showonce.station import Reason

fuzz_settings = settings(derandomize=True, database=None, deadline=None, max_examples=int(os.environ.get("FUZZ", 150)))
UR_READABLE = re.compile(rb"\((-?\d+(\.\d+)?,){10}-?\d+(\.\d+)?\)\n")
poses = st.tuples(*[st.floats(-4, 4)] * 3, *[st.floats(-9999.9, 9999.9)] * 3).map(rigid.from_vector)
tokens = st.sampled_from(
    [*Command.__members__, *map(str, BRANDS), "1", "0", "-1", "1e999", "nan", "p[", "]", "0.5", "", "1_0", "9999"]
)


@fuzz_settings
@given(st.sampled_from(BRANDS), poses, st.floats(0, 9999))
def test_reply_fits_abb_parses_on_ur_and_preserves_its_pose(brand, pose, opening):
    line = format_reply(PickReply(9999, StatusCode.OK, 99, pose, opening), brand)
    assert len(line) <= 80
    assert UR_READABLE.fullmatch(line)
    reply = parse_reply(line, brand, PickReply)
    assert (reply.id, reply.status, reply.part) == (9999, 1, 99)
    assert np.abs(reply.pose - pose)[:3, 3].max() < 0.0051
    assert rigid.compute_angle_deg(reply.pose, pose) < 0.002
    assert reply.opening_mm == pytest.approx(opening, rel=0.006, abs=0.006)


@pytest.mark.parametrize("brand", BRANDS)
@pytest.mark.parametrize("x", [np.nan, np.inf, 1e60])
def test_unrepresentable_pose_becomes_out_of_range(brand, x):
    assert (
        format_reply(PickReply(5, StatusCode.OK, 1, rigid.make_tool_down_pose(x, 0, 0, 0)), brand)
        == b"(5,65,0,0,0,0,0,0,0,0,0)\n"
    )


@pytest.mark.parametrize(
    "line", [b"FIND,12,3", b"find 12 3", b" Find , 12 , 3 ", b"FIND,12.000000,3.0", b"FIND,+12,0003", b"(FIND,12,3)"]
)
def test_requests_as_robots_print_them(line):
    request, _ = parse_request(line, PoseFormat.UR)
    assert (request.command, request.id, request.subject, request.pose) == (Command.FIND, 12, 3, None)


@pytest.mark.parametrize(
    ("brand", "pose"),
    [("ur", "p[0.4, -5e-02, 0.03, 3.034545, 0.813104, 0]"), ("abb", "[[400,-50,30],[0,0.965926,0.258819,0]]")],
)
def test_poses_as_robots_print_them(brand, pose):
    request, _ = parse_request(f"SAMPLE,4,{pose}".encode(), PoseFormat(brand))
    assert request.pose == pytest.approx(rigid.make_tool_down_pose(400, -50, 30, 30), abs=1e-5)


@pytest.mark.parametrize(
    ("line", "id", "code"),
    [
        (b"FETCH,3", 3, 60),
        (b"FIND", 0, 60),
        (b"FIND,10000,1", 0, 60),
        (b"FIND,3,1.5", 3, 60),
        (b"FIND,3,,1", 3, 60),
        (b"NEXT,3,1", 3, 60),
        (b"FIND,3," + b"1" * 300, 3, 61),
        (b"HELLO,3,2,ur", 3, 63),
        (b"HELLO,3,1,matrix", 3, 60),
        (b"SAMPLE,3", 3, 64),
        (b"SAMPLE,3,1,2,3,4,5,nan", 3, 64),
        (b"SAMPLE,3,400,-50,30,3.14,0,0", 3, 64),  # millimetres from a UR
    ],
)
def test_bad_request_gets_its_code_and_id(line, id, code):
    with pytest.raises(BadRequestError) as raised:
        parse_request(line, PoseFormat.UR)
    assert (raised.value.request_id, raised.value.code) == (id, code)


@fuzz_settings
@given(st.binary(max_size=300) | st.lists(tokens).map(",".join).map(str.encode), st.sampled_from([None, *BRANDS]))
def test_fuzz_any_line_is_a_request_or_gets_a_well_formed_fault(line, brand):
    try:
        request, brand = parse_request(line, brand)
    except BadRequestError as error:
        assert UR_READABLE.fullmatch(format_reply(error.to_reply(), brand))
    else:
        reparsed, _ = parse_request(format_request(request, brand), brand)
        assert (reparsed.command, reparsed.id, reparsed.subject) == (request.command, request.id, request.subject)


@fuzz_settings
@given(st.lists(st.sampled_from([b"FIND,1", b"\r", b"\n", b"\0", b" ", b"x" * 200, b"\xff"])), st.integers(1, 300))
def test_fuzz_lines_are_independent_of_fragmentation(fragments, step):
    stream, splitter = b"".join(fragments), LineSplitter()
    lines = [
        line for start in range(0, len(stream), step) for line in splitter.feed_bytes(stream[start : start + step])
    ]
    raw_lines = re.split(b"[\r\n\0]", stream)[:-1]
    assert lines == [line[: MAX_LINE_BYTES + 1] for line in raw_lines if line.strip() or len(line) > MAX_LINE_BYTES]
    assert len(splitter.partial_line) <= MAX_LINE_BYTES + 1


def test_request_with_a_pose_round_trips():
    pose = rigid.make_tool_down_pose(400, -50, 30, 180)
    for brand in BRANDS:
        request, _ = parse_request(format_request(Request(Command.FIND, 7, 2, pose), brand), brand)
        assert (request.subject, request.pose) == (2, pytest.approx(pose, abs=1e-5))


def test_every_status_and_command_is_documented_with_a_unique_number():
    manual = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text(encoding="utf-8")
    statuses = [*StatusCode, *(reason for reason in Reason if reason)]
    assert len(set(statuses)) == len(statuses)
    assert [status for status in statuses if f"| {status:d} | `{status.name.lower()}` |" not in manual] == []
    assert [command for command in Command if f"| {command:d} | `{command.name}," not in manual] == []


@pytest.mark.parametrize("program", ["ur.script", "abb.mod", "kuka.src", "fanuc.kl"])
def test_each_example_program_sends_valid_hello_and_find(program):
    text = (files("showonce.robots") / "programs" / program).read_text()
    lines = re.findall(r"""["']((?:HELLO|FIND),[\w,]*)["']""", text.replace('", "', "1"))
    _, brand = parse_request(lines[0].encode(), None)
    assert str(brand) == program.split(".")[0]
    assert parse_request(lines[-1].encode(), brand)[0].command is Command.FIND
