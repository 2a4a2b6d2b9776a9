"""CPU time and peak memory of `method="features"` on one thread, from small frames to large. Linux only."""

import resource
import time

import cv2

import showonce
from showonce.demo.scenes import teach_picture


def time_call(call, *arguments, **settings):
    start = time.process_time()
    return call(*arguments, **settings), 1e3 * (time.process_time() - start)


cv2.setNumThreads(1)
image, region = teach_picture("bracket")
showonce.Finder(showonce.teach(image, region, method="features"), threads=1).find(image)  # loads everything
print("frame       part px  teach ms  finder ms  find ms  peak MB so far")
for (width, height), scale in [
    ((640, 480), 1),
    ((1280, 960), 1),
    ((2592, 1944), 2),
    ((2592, 1944), 0.3),
    ((2592, 1944), 0.12),
    ((5472, 3648), 1),
]:
    image, region = teach_picture("bracket", scale)
    frame = cv2.copyMakeBorder(image, 0, height - 480, 0, width - 640, cv2.BORDER_REPLICATE)
    part, teach_ms = time_call(showonce.teach, frame, region, method="features")
    finder, finder_ms = time_call(showonce.Finder, part, threads=1)
    matches, find_ms = time_call(finder.find, frame)
    assert len(matches) == 1
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"{f'{width}x{height}':12}{region.width:7}{teach_ms:10.0f}{finder_ms:11.0f}{find_ms:9.0f}{peak_mb:16}")
