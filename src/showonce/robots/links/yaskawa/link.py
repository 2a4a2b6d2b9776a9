"""The Yaskawa link: a job writes its request to integer variables, and reads the pose from a position variable."""

from __future__ import annotations

import logging
import threading
from contextlib import closing, suppress
from dataclasses import replace
from ipaddress import IPv4Address
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from showonce.calibration import rigid
from showonce.errors import ShowOnceError
from showonce.robots.codec import flatten_reply
from showonce.robots.links.base import LinkConfig, LinkHost, Port, Seconds
from showonce.robots.links.yaskawa import ethernet_server, hses
from showonce.robots.links.yaskawa.controller import Controller, Position, ReadBackError, UnusablePositionError
from showonce.robots.messages import BadRequestError, OffsetReply, Reply, Request, StatusCode, parse_command_number

log = logging.getLogger(__name__)
# Offsets from `first_integer`. The job writes the first three; the station writes the rest, REPLY_ID last.
REQUEST_ID, COMMAND, SUBJECT, STATUS, PART, VALUE, REPLY_ID = range(7)
_RECONNECT_INTERVAL_S = 0.5
_MAX_INTEGER = 2**15 - 1
VariableNumber = Annotated[int, Field(ge=0, le=9999, strict=True)]


class YaskawaConfig(LinkConfig):
    address: IPv4Address
    protocol: Literal["hses", "ethernet-server"] = "hses"
    port: Port | None = None  # default: 10040 for HSES, 80 for the Ethernet Server
    position_variable: VariableNumber = 10  # P: the pick
    taught_variable: VariableNumber = 11  # P: taught on the pendant; supplies the frame, arm configuration and tool
    first_integer: VariableNumber = 10  # I: the first of seven, for the request and the reply
    poll_s: Seconds = 0.02
    timeout_s: Seconds = 1.0

    @model_validator(mode="after")
    def _validate_variables_differ(self) -> Self:
        if self.position_variable == self.taught_variable:
            raise ValueError("position_variable would overwrite taught_variable; give them different numbers")
        return self


class YaskawaLink:
    """The controller is the server. This link polls it on a thread, and reconnects indefinitely."""

    config_type: ClassVar[type[LinkConfig]] = YaskawaConfig
    port = None

    def __init__(self, host: LinkHost, config: YaskawaConfig) -> None:
        self._dispatcher, self._config = host.dispatcher, config
        self.problem = "not connected yet"
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._poll_until_closed, name="yaskawa", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _poll_until_closed(self) -> None:
        while not self._closing.is_set():
            try:
                with closing(self._connect_controller()) as controller:
                    while not self._closing.wait(self._config.poll_s):
                        self._poll_controller(controller)
                        self.problem = ""
            except Exception as error:
                if str(error) != self.problem:
                    is_unexpected = not isinstance(error, ShowOnceError)
                    log.warning("Yaskawa at %s: %s", self._config.address, error, exc_info=is_unexpected)
                self.problem = str(error)
                self._closing.wait(_RECONNECT_INTERVAL_S)

    def _connect_controller(self) -> Controller:
        address, port, timeout_s = str(self._config.address), self._config.port, self._config.timeout_s
        if self._config.protocol == "hses":
            return hses.HsesController(address, port or hses.PORT, timeout_s)
        return ethernet_server.EthernetServerController(address, port or ethernet_server.PORT, timeout_s)

    def _poll_controller(self, controller: Controller) -> None:
        first = self._config.first_integer
        # The job zeroes REQUEST_ID before REPLY_ID. Reading in that order could mistake the old id for a new request.
        reply_id = controller.read_integer(first + REPLY_ID)
        request_id = controller.read_integer(first + REQUEST_ID)
        if request_id in (0, reply_id):
            return
        try:
            reply = self._handle_request(controller, request_id)
        except (BadRequestError, UnusablePositionError, ReadBackError) as error:
            log.warning("Yaskawa request %d: %s", request_id, error)
            codes = {UnusablePositionError: StatusCode.BAD_POSE, ReadBackError: StatusCode.READ_BACK_DIFFERS}
            reply = error.to_reply() if isinstance(error, BadRequestError) else Reply(request_id, codes[type(error)])
        flat = flatten_reply(reply)
        value_tenths = min(round(flat.value * 10), _MAX_INTEGER)
        for offset, value in (STATUS, flat.status), (PART, flat.part), (VALUE, value_tenths):
            controller.write_integer(first + offset, value)
            if controller.read_integer(first + offset) != value:
                raise ReadBackError(f"I{first + offset:03} does not hold what was written")
        if controller.read_integer(first + REQUEST_ID) == request_id:  # otherwise the job has abandoned the request
            controller.write_integer(first + REPLY_ID, request_id)
            self._dispatcher.count_reply("yaskawa", reply)

    def _handle_request(self, controller: Controller, request_id: int) -> Reply:
        """Execute the request, and write the reply's pose if it has one."""
        config = self._config
        command = parse_command_number(controller.read_integer(config.first_integer + COMMAND), request_id)
        subject = controller.read_integer(config.first_integer + SUBJECT)
        taught = controller.read_position(config.taught_variable)
        pose = _read_matching_position(controller, taught).pose if command.needs_pose else None
        if command.has_optional_pose:
            with suppress(UnusablePositionError):  # if the station needs it, its reply says so
                pose = _read_matching_position(controller, taught).pose
        reply = self._dispatcher.handle_request(Request(command, request_id, subject, pose), controller)
        if (reply_pose := flatten_reply(reply).pose) is not None:
            goal = replace(taught, pose=reply_pose)
            if isinstance(reply, OffsetReply):  # a job cannot easily compose poses, so it gets the absolute goal
                current = _read_matching_position(controller, taught)
                goal = replace(current, pose=current.pose @ reply_pose)
            if not (abs(goal.pose) < rigid.MAX_DISTANCE_MM).all():
                return Reply(request_id, StatusCode.OUT_OF_RANGE)
            controller.write_and_verify_position(config.position_variable, goal)
        return reply


def _read_matching_position(controller: Controller, taught: Position) -> Position:
    """Return the current position, which must have the frame and tool of `taught`."""
    current = controller.read_current_position(taught.frame)
    if (current.frame, current.tool) != (taught.frame, taught.tool):
        raise UnusablePositionError(
            f"the robot reports tool {current.tool} in the {current.frame} frame, but the taught variable has tool "
            f"{taught.tool} in the {taught.frame} frame; make them agree"
        )
    return current
