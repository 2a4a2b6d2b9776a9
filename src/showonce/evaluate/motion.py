"""Precision, recall and confusion matrices of a camera-movement method, on the positioning paper's label sets."""

from __future__ import annotations

import io
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from showonce.errors import InputError, NoMatch
from showonce.evaluate.motion_scenes import CONDITIONS, Pair, compute_label, crop_base
from showonce.geometry import Array
from showonce.images import decode_image, list_images, read_image, to_bgr8, write_drawing
from showonce.motion.reference import Reference
from showonce.nets.dcn_coding import LABEL_SETS, LabelSet

MAX_SCENES = 500
_SCALE = (1.9, 3.0)
_HAND_ROLL_DEG = (-10, 10)


@dataclass(frozen=True)
class LabelResult:
    """`confusion[expected, predicted]` counts pairs. Its last two columns are out-of-set labels and rejections."""

    condition: str
    labels: LabelSet
    confusion: Array
    median_ms: float

    @property
    def recall(self) -> float:
        """The mean over the labels, in percent. A refusal is a miss."""
        return _compute_mean_percentage(self.confusion.diagonal(), self.confusion.sum(axis=1))

    @property
    def precision(self) -> float:
        """The mean over the labels that were predicted, in percent."""
        return _compute_mean_percentage(self.confusion.diagonal(), self.confusion[:, :-2].sum(axis=0))

    @property
    def refused(self) -> float:
        return float(100 * self.confusion[:, -1].sum() / self.confusion.sum())


def evaluate_motion(
    directory: Path,
    method: str = "dcn",
    *,
    count: int = 420,
    conditions: Sequence[str] = tuple(CONDITIONS),
    seed: int = 0,
    weights: Path | None = None,
    threads: int | None = None,
) -> Iterator[LabelResult]:
    """A result for each condition and label set, from `count` pairs cut from the directory's images."""
    if unknown := [name for name in conditions if name not in CONDITIONS]:
        raise InputError(f"there is no condition {unknown[0]!r}; choose from {', '.join(CONDITIONS)}")
    paths = list_images(directory)[:MAX_SCENES] if directory.is_dir() else []
    if len(paths) < 2:
        raise InputError(f"{directory}: give a directory of at least two images that the network was not trained on")
    scenes = [crop_base(to_bgr8(read_image(path))) for path in paths]
    for condition, labels in itertools.product(conditions, LABEL_SETS):
        angle = _HAND_ROLL_DEG if condition == "hand-held" else (0, 0)
        reference = partial(Reference, method=method, angle=angle, scale=_SCALE, threads=threads, weights=weights)
        pairs = CONDITIONS[condition](np.random.default_rng([seed, labels.labels]), scenes, labels)
        yield LabelResult(
            condition, labels, *_build_confusion_matrix(itertools.islice(pairs, count), labels, reference)
        )


def plot_confusion(results: Sequence[LabelResult], path: Path) -> None:
    """The paper's Fig. 7: a row for each condition and a column for each label set."""
    columns = len(LABEL_SETS)
    rows = -(-len(results) // columns)
    figure = Figure(figsize=(3.6 * columns, 3.6 * rows), layout="constrained")
    for n, result in enumerate(results, 1):
        panel = figure.add_subplot(
            rows, columns, n, xlabel="predicted label; then outside, refused", ylabel="true label"
        )
        title = (
            f"{result.labels.name}, {result.condition}\nrecall {result.recall:.1f}%, precision {result.precision:.1f}%"
        )
        panel.set_title(title, fontsize=10)
        fractions = result.confusion / np.maximum(result.confusion.sum(axis=1, keepdims=True), 1)
        panel.imshow(np.sqrt(fractions), cmap="Blues", vmin=0, vmax=1)  # the root keeps a lone mistake visible
        panel.axvline(result.labels.labels - 0.5, color="grey", linewidth=0.8)
        panel.locator_params(integer=True)
    figure.savefig(file := io.BytesIO(), format="png", dpi=90)
    write_drawing(path, to_bgr8(decode_image(file, "the plot")))


def _build_confusion_matrix(
    pairs: Iterable[Pair], labels: LabelSet, make_reference: Callable[[Array], Reference]
) -> tuple[Array, float]:
    confusion = np.zeros((labels.labels, labels.labels + 2), int)
    outside, refused = labels.labels, labels.labels + 1
    times_ms = []
    for base, image, expected_label in pairs:
        start = time.perf_counter()
        try:
            reference = make_reference(base)
            start = time.perf_counter()
            motion = reference.measure(image)
        except NoMatch:
            predicted_label = refused
        else:
            predicted_label = compute_label(labels, motion.dx, motion.scale)
            predicted_label = predicted_label if 0 <= predicted_label < labels.labels else outside
        times_ms.append(1e3 * (time.perf_counter() - start))
        confusion[expected_label, predicted_label] += 1
    return confusion, float(np.median(times_ms))


def _compute_mean_percentage(correct_counts: Array, totals: Array) -> float:
    return float(100 * np.mean(correct_counts[totals > 0] / totals[totals > 0])) if totals.any() else 0.0
