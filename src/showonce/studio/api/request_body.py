"""An image that is the body of a request."""

from __future__ import annotations

import io
import time
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from showonce.geometry import Array
from showonce.images import decode_image

_ResponseT = TypeVar("_ResponseT")
_MAX_POOLED_BYTES = 100_000_000
# A camera posts frames of one size, and allocating for each would cost more than the rest of the request.
_buffer_pool = deque[io.BytesIO](maxlen=2)
# While one frame is alive, the allocator keeps the adjacent memory, which makes the next decode a third faster.
_last_frame = deque[Array](maxlen=1)


async def process_posted_image(request: Request, process_image: Callable[[Array, float], _ResponseT]) -> _ResponseT:
    """Call `process_image(image, decode_ms)` on a worker thread."""
    buffer = _buffer_pool.pop() if _buffer_pool else io.BytesIO()
    buffer.seek(0)
    async for chunk in request.stream():
        buffer.write(chunk)
    size = buffer.truncate()

    def decode_and_process() -> _ResponseT:
        start_time = time.perf_counter()
        image = decode_image(buffer, "the request's body")
        decode_ms = 1000 * (time.perf_counter() - start_time)
        if image.nbytes <= _MAX_POOLED_BYTES:
            _last_frame.append(image)
        return process_image(image, decode_ms)

    buffer.seek(0)
    response = await run_in_threadpool(decode_and_process)
    if size <= _MAX_POOLED_BYTES:
        _buffer_pool.append(buffer)
    return response
