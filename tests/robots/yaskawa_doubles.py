"""A controller's variables behind both protocols, written from the protocols' descriptions and not from the driver."""

import socketserver
import struct
import threading
from collections import defaultdict

AXIS_SCALES = (1000,) * 3 + (10_000,) * 3


class MockController:
    """A position is [frame (0 base, 1 robot, None pulses), x, y, z, rx, ry, rz, configuration, tool]."""

    def __init__(self, protocol):
        self.protocol, self.integers = protocol, defaultdict(int)
        self.positions = {11: [0, 500, 0, 100, 180, 0, 0, 4, 3]}
        self.current = [0, 400, -50, 30, 180, 0, 30, 5, 3]
        self.requests, self.events = [], []
        self.silent, self.drop_next_reply, self.drift_mm = False, False, 0
        kind = (
            (socketserver.UDPServer, _HsesHandler)
            if protocol == "hses"
            else (socketserver.ThreadingTCPServer, _HostControlHandler)
        )
        self._server = kind[0](("127.0.0.1", 0), kind[1])
        self._server.mock, self._server.daemon_threads = self, True
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.01,)).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def write_variable(self, kind, number, value):
        self.events.append(f"write {kind}{number}")
        if kind == "P":
            value[1] += self.drift_mm
        (self.positions if kind == "P" else self.integers)[number] = value

    def read_position(self, number):
        self.events.append(f"read P{number}")
        return self.positions.get(number)


class _HsesHandler(socketserver.BaseRequestHandler):
    def handle(self):
        (packet, link), mock = self.request, self.server.mock
        mock.requests.append(packet)
        command, number, _, service = struct.unpack_from("<HHBB", packet, 24)
        data, added = b"", 0
        if (command, service) == (0x7B, 0x10):
            mock.write_variable("I", number, struct.unpack_from("<h", packet, 32)[0])
        elif command == 0x7B:
            data = struct.pack("<h", mock.integers[number])
        elif (command, service) == (0x7F, 0x02):
            kind, configuration, tool, _, _, *axes = struct.unpack_from("<11i", packet, 32)
            mock.write_variable(
                "P", number, [kind - 16, *(a / s for a, s in zip(axes, AXIS_SCALES, strict=True)), configuration, tool]
            )
        elif position := mock.current if command == 0x75 else mock.read_position(number):
            frame, *axes, configuration, tool = position
            steps = (round(a * s) for a, s in zip(axes, AXIS_SCALES, strict=True))
            data = struct.pack("<11i", 0 if frame is None else 16 + frame, configuration, tool, 0, 0, *steps)
        else:
            added = 0xB001
        reply = encode_hses_reply(packet[11], data, added)
        if mock.drop_next_reply:  # and a late reply to the previous request arrives instead
            mock.drop_next_reply, reply = False, encode_hses_reply((packet[11] - 1) % 256, b"\x63\x00")
        if not mock.silent:
            link.sendto(reply, self.client_address)


def encode_hses_reply(id, data, added=0, status=0):
    status = 0x1F if added else status
    head = struct.pack("<HH4BI", 32, len(data), 3, 1, 1, id, 0x80000000)
    return b"YERC" + head + b"99999999" + struct.pack("<BBBxHxx", 0x81, status, bool(added), added) + data


class _HostControlHandler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        mock = self.server.mock
        if mock.silent:
            return
        mock.requests.append(self.rfile.readline())
        self.wfile.write(b"OK: DX Information Server (1.00) Keep-Alive:-1.\r\n")
        while (header := self.rfile.readline()) and not mock.silent:
            _, command, size = header.split()
            self.wfile.write(b"OK: " + command + b"\r\n")
            data = self.rfile.read(int(size))
            if not data.endswith(b"\r"):
                return
            mock.requests.append(header + data)
            self.wfile.write(self._execute_command(mock, command, *map(float, data.split(b","))).encode())

    def _execute_command(self, mock, command, kind, number, *values):
        if command == b"RPOSC":
            return ",".join(map(str, [*mock.current[1:], 0, 0, 0, 0, 0, 0])) + "\r"
        if command == b"LOADV":
            value = int(values[0]) if kind == 1 else [int(values[1]), *values[2:8], *map(int, values[8:])]
            mock.write_variable("I" if kind == 1 else "P", int(number), value)
            return "0000\r\n"
        if kind == 1:
            return f"{mock.integers[number]}\r"
        if not (position := mock.read_position(int(number))):
            return "ERROR:SAVEV is not successful (4140).\r\n"
        return ",".join(map(str, [0, 1, 2, 3, 4, 5, 6, 0] if position[0] is None else [1, *position])) + "\r"
