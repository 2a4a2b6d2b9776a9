"""Further examples and rejects: what they change, how they are stored, and what is refused."""

import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest

from showonce import Finder, InputError, Part, Pose, teach
from showonce.demo import PlacedPart, render_scene, teach_picture
from showonce.find import part as part_module
from showonce.images import write_image

SAMPLE = Path(__file__).parents[1] / "samples" / "version-2.part"
POSE = Pose(240.4, 209.7, 33.0)
REGION = (40, 50, 121, 101)


def render_cap(colour, pose=Pose(100, 100), has_dot=False):  # noqa: B008
    image = np.full((200, 200, 3), 215, np.uint8)
    for corners, bgr in (
        ([(-50, -35), (50, -35), (50, 20), (35, 35), (-50, 35)], colour),
        ([(-35, -20), (0, -20), (0, 5), (-35, 5)], np.multiply(colour, 0.5).tolist()),
    ):
        cv2.fillPoly(image, [np.rint(16 * pose.apply(corners)).astype(np.int32)], bgr, cv2.LINE_AA, 4)
    if has_dot:
        cv2.circle(image, np.rint(pose.apply((25, 0))).astype(int).tolist(), 11, np.multiply(colour, 0.8).tolist(), -1)
    return cv2.GaussianBlur(image, (0, 0), 0.8)


RED, GREEN = (30, 30, 190), (30, 170, 30)


def test_an_approximate_pose_is_refined(taught):
    part = taught("bracket")
    extended = part.with_example(render_scene([PlacedPart("bracket", POSE)], (480, 420)), 248, 203, 26)
    pose = extended.definition.examples[0].pose
    assert (pose.x, pose.y, pose.angle) == pytest.approx((POSE.x, POSE.y, POSE.angle), abs=1)
    assert part.definition.examples == () and extended.grasps == part.grasps


def test_another_colour_is_rejected_until_it_is_an_example():
    part, frame = teach(render_cap(RED), REGION), render_cap(GREEN, Pose(95, 104, 70))
    assert len(Finder(part).find(render_cap(np.multiply(RED, 0.7).tolist(), Pose(95, 104, 70)))) == 1
    explanation = Finder(part).explain(frame)
    assert not explanation.matches and explanation[0].code == "colour"
    assert len(Finder(part.with_example(render_cap(GREEN), 100, 100, 0)).find(frame)) == 1


def test_colour_is_ignored_unless_both_images_have_it():
    grey = cv2.cvtColor(render_cap(RED), cv2.COLOR_BGR2GRAY)
    assert len(Finder(teach(grey, REGION)).find(render_cap(GREEN))) == 1
    assert len(Finder(teach(render_cap(GREEN), REGION)).find(grey)) == 1


def test_a_reject_removes_its_kind_and_keeps_the_part():
    part, pose = teach(render_cap(RED), REGION), Pose(97, 103, -120)
    assert len(Finder(part).find(render_cap(RED, pose, has_dot=True))) == 1
    finder = Finder(part.with_reject(render_cap(RED, Pose(102, 99, 40), has_dot=True), 104, 96))
    explanation = finder.explain(render_cap(RED, pose, has_dot=True))
    assert not explanation.matches and explanation[0].code == "reject_example"
    assert len(finder.find(render_cap(RED, pose))) == 1


def test_a_reject_of_another_colour_does_not_reject_the_part():
    part = teach(render_cap(RED), REGION).with_reject(render_cap(GREEN), 100, 100)
    assert all(len(Finder(part).find(render_cap(RED, Pose(100, 100, angle)))) == 1 for angle in range(0, 360, 45))


def test_examples_and_rejects_survive_saving_and_pickling(tmp_path):
    part = teach(render_cap(RED), REGION).with_example(render_cap(GREEN), 101, 99, 3)
    part = part.with_reject(render_cap(RED, has_dot=True), 100, 100)
    part.save(tmp_path / "cap.part")
    frames = render_cap(GREEN, Pose(95, 104, 70)), render_cap(RED, Pose(95, 104, 70), has_dot=True)
    expected = [Finder(part).find(frame) for frame in frames]
    assert [len(matches) for matches in expected] == [1, 0]
    for copy in (Part.load(tmp_path / "cap.part"), pickle.loads(pickle.dumps(part))):
        assert [Finder(copy).find(frame) for frame in frames] == expected
    assert [len(Finder(Part.load(SAMPLE)).find(frame)) for frame in frames] == [1, 0]


@pytest.mark.parametrize(
    ("pose", "cause"), [((500, 20, 0), "outside the 200x200"), ((np.nan, 20, 0), "finite"), ((20, 20, "up"), "finite")]
)
def test_a_bad_pose_is_named(pose, cause):
    with pytest.raises(InputError, match=cause):
        teach(render_cap(RED), REGION).with_example(render_cap(RED), *pose)


def test_the_number_of_examples_is_limited(monkeypatch):
    monkeypatch.setattr(part_module, "MAX_EXAMPLES", 1)
    part = teach(render_cap(RED), REGION).with_example(render_cap(RED), 100, 100, 0)
    with pytest.raises(InputError, match="at most 1 examples"):
        part.with_example(render_cap(RED), 100, 100, 0)


def test_other_methods_refuse_examples():
    image, region = teach_picture("bracket")
    with pytest.raises(InputError, match="belong to method 'edges'"):
        teach(image, region, method="features").with_reject(image, 10, 10)


def test_the_command_extends_an_existing_part(cli, tmp_path):
    for name, image in {
        "red": render_cap(RED),
        "green": render_cap(GREEN),
        "dot": render_cap(RED, has_dot=True),
    }.items():
        write_image(tmp_path / f"{name}.png", image)
    file = tmp_path / "cap.part"
    exit_code, _, error = cli("teach", tmp_path / "green.png", "-o", file, "--add", "100,100,0")
    assert exit_code == 2 and "does not exist" in error
    assert cli("teach", tmp_path / "red.png", "-o", file, "--region", "40,50,121,101")[0] == 0
    assert cli("find", file, tmp_path / "green.png")[0] == 1
    assert cli("teach", tmp_path / "green.png", "-o", file, "--add", "100,100,0")[0] == 0
    exit_code, output, _ = cli("teach", tmp_path / "dot.png", "-o", file, "--reject", "100,100")
    assert exit_code == 0 and "example:" in output and "reject:" in output
    assert [cli("find", file, tmp_path / f"{name}.png")[0] for name in ("red", "green", "dot")] == [0, 0, 1]
    assert cli("teach", tmp_path / "red.png", "-o", file, "--region", "40,50,121,101", "--add", "100,100,0")[0] == 2
