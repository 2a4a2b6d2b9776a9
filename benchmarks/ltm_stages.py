"""What each stage of `ltm`, and each departure from the paper, adds: the method with one thing changed at a time.

python benchmarks/ltm_stages.py ../shared/data [--sets table,cornell,video] [--count 100] [--weights other.onnx]
"""

import argparse
import itertools
import json
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from ltm_scenes import generate_scenes

import showonce
from showonce.evaluate.metrics import TrialResult, assign_matches, summarise_results
from showonce.find.ltm import coarse_search, refinement
from showonce.find.ltm.scaled_image import ScaledImage
from showonce.geometry import Pose, Region
from showonce.images import read_image
from showonce.nets.srl import CELL_PX, WINDOW_CELLS


def compute_raw_cosine_likelihood(templates, features):
    """Eq. 6 read literally: the maximum of Eq. 1's scores, cleared where DBSCAN finds them confused."""
    frame, maps = coarse_search.normalize_cells(features), []
    for view in templates:
        for group, high in zip(np.array_split(view, 4), coarse_search.iter_group_maxima(view, frame), strict=True):
            high = high.reshape(features.shape[1:]) > 0
            cosines = coarse_search.compute_cosine_similarity(group, frame).max(axis=0, initial=0).reshape(high.shape)
            maps.append(cosines * (coarse_search.find_clustered_cells(high) | ~high))
    return coarse_search.Likelihood(np.max(maps, axis=0), 0 * maps[0])


def select_first_window(scores, size, iter_best_windows=coarse_search.iter_best_windows):
    return itertools.islice(iter_best_windows(scores, size), 1)


def get_square_window(self, scaled_image):
    return np.full(2, self.template.box.length * scaled_image.zoom / CELL_PX)


def skip_shape_refinement(self, features, pose):
    return pose


def crop_frame_map(self, scaled_image, pose):
    step = scaled_image.zoom * pose.scale / self.template.box.zoom
    centre = scaled_image.image_from_cells.inverse().apply((pose.x, pose.y))
    matrix = (Pose(*centre, 0, step) @ Pose(*[-(WINDOW_CELLS // 2)] * 2)).matrix
    cells, flags = scaled_image.compute_features(None, None).transpose(1, 2, 0), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    window = cv2.warpAffine(cells, matrix, (WINDOW_CELLS,) * 2, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return window.transpose(2, 0, 1)[None]


VARIANTS = {
    "as shipped": [],
    "no confused-score removal": [(coarse_search, "find_clustered_cells", lambda high: high)],
    "no refinement": [
        (refinement.PoseEstimator, "_refine_position", skip_shape_refinement),
        (coarse_search, "refine_centre", lambda scores, column, row, *_: (column, row)),
    ],
    "refinement in Eq. 7's window only": [(refinement.PoseEstimator, "_refine_position", skip_shape_refinement)],
    "always a square window": [
        (refinement.PoseEstimator, "_refine_position", skip_shape_refinement),
        (refinement.PoseEstimator, "compute_window_cells", get_square_window),
    ],
    "Eq. 6 on raw cosines": [(coarse_search, "compute_likelihood", compute_raw_cosine_likelihood)],
    "one view of the template": [(refinement, "_DEGREES_PER_VIEW", 360)],
    "best window only": [(coarse_search, "iter_best_windows", select_first_window)],
    "window cut from the frame's map": [(refinement.PoseEstimator, "_compute_window_features", crop_frame_map)],
}


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def load_table_cases(data):
    for teach, region, frame, true_pose in generate_scenes(data / "cutouts", 10_000, seed=1):
        box = Region(*region)
        yield teach, box, frame, box.corners, true_pose.apply(box.corners - box.centre)[None], {}


def load_cornell_cases(data):
    ordered = sorted(read_json_lines(data / "grasp/views.jsonl"), key=lambda view: view["object"])
    for first, second in itertools.pairwise(ordered):
        if first["long"] and first["object"] == second["object"]:
            grasps = np.array(first["grasps"])
            central = grasps[np.linalg.norm(grasps.mean(1) - grasps.mean((0, 1)), axis=1).argmin()]
            teach, frame = (read_image(data / "grasp" / view["image"]) for view in (first, second))
            yield teach, Region(*first["region"]), frame, central, np.array(second["grasps"]), {"scale": (0.8, 1.25)}


def load_video_cases(data):
    for row in read_json_lines(data / "wild/cases.jsonl"):
        if row["group"] == "pairs":
            teach, frame = (read_image(data / "wild" / row[name]) for name in ("teach", "scene"))
            box = Region(*map(round, row["region"])).expand(0, teach.shape)
            yield teach, box, frame, box.corners, Region(*row["box"]).corners[None], {"angle": (0, 0)}


def cache_frame_features():
    """Every variant reads the same frame map, which is most of the time."""
    maps, describe = {}, ScaledImage.compute_features

    def features(self, backbone, request):
        if self.zoom not in maps:
            maps[self.zoom] = describe(self, backbone, request)
        return maps[self.zoom]

    return patch.object(ScaledImage, "compute_features", features)


def evaluate_variants(cases, variants, weights):
    outcomes = defaultdict(list)
    for teach, region, frame, rectangle, expected, search in cases:
        part = showonce.teach(teach, region, method="ltm")
        runs = [(name, part, VARIANTS[name]) for name in variants]
        runs += [
            (str(path), showonce.Part(replace(part.definition, weights=path.read_bytes())), []) for path in weights
        ]
        with cache_frame_features():
            for name, taught, changes in runs:
                with ExitStack() as stack:
                    for change in changes:
                        stack.enter_context(patch.object(*change))
                    matches = showonce.Finder(taught, min_score=0, threads=1, **search).find(frame, max_matches=1)
                found = [match.pose.apply(rectangle - region.centre) for match in matches]
                outcomes[name].append(TrialResult("", "", name, 1, *assign_matches(found, [expected], False), 0))
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", default="table,cornell,video")
    parser.add_argument("--count", type=int, default=120)
    parser.add_argument("--weights", type=Path, action="append", default=[], help="also try these SRL weights")
    parser.add_argument("--shipped-only", action="store_true", help="skip the changed variants")
    options = parser.parse_args()
    for name in options.sets.split(","):
        cases = itertools.islice(
            {"table": load_table_cases, "cornell": load_cornell_cases, "video": load_video_cases}[name](options.data),
            options.count,
        )
        for variant, outcomes in evaluate_variants(
            cases, list(VARIANTS)[: 1 if options.shipped_only else None], options.weights
        ).items():
            s = summarise_results(outcomes)
            print(
                f"{name:8}{variant:36}{s['parts']:4} pairs  success {s['success_25']:5.1f}%  AUC {s['auc']:.3f}  "
                f"{s['position_px']:5.1f} px  {s['angle_deg']:5.2f} deg",
                flush=True,
            )


if __name__ == "__main__":
    main()
