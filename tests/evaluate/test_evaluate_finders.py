import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import showonce
from showonce.errors import InputError
from showonce.evaluate.cornell import load_cornell_trials
from showonce.evaluate.labels import labelled_trials
from showonce.evaluate.otb import load_otb_trials
from showonce.geometry import Pose
from showonce.tables import read_number_rows

SAMPLE = Path(__file__).parents[1] / "samples" / "labels.csv"
TAUGHT = Pose(199.5, 149.5)
REGION = (115, 115, 170, 70)
PRINT = cv2.resize(np.random.default_rng(0).integers(0, 150, (10, 27, 3), np.uint8), (160, 60), interpolation=0)
FUZZ = settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def save_scene(path, pose):
    scene = np.full((360, 440, 3), 210, np.uint8)
    if pose:
        matrix = (pose @ Pose(-79.5, -29.5)).matrix
        cv2.warpAffine(PRINT, matrix, (440, 360), scene, borderMode=cv2.BORDER_TRANSPARENT)
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), scene)
    return path


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("labelled")
    for name, pose in {"turned": Pose(301.5, 180.25, -120), "level": Pose(150, 260), "empty": None}.items():
        save_scene(directory / "frames" / f"{name}.png", pose)
    teach = save_scene(directory / "teach.png", TAUGHT)
    showonce.teach(teach, REGION, method="ltm", name="=$\\plate$").save(directory / "plate.part")
    shutil.copy(SAMPLE, directory)
    return directory


@pytest.fixture(scope="module")
def read_labels(directory):
    part = showonce.Part.load(directory / "plate.part")

    def centres(content):
        (directory / "other.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        trials = labelled_trials(part, directory / "other.csv")
        return {t.scene.stem: [target[0].mean(axis=0).round(3).tolist() for target in t.targets] for t in trials}

    return centres


def test_part_and_baselines_on_sample_labels(cli, directory, tmp_path):
    files = directory / "plate.part", directory / "labels.csv"
    code, out, _ = cli("evaluate", "part", *files, "--out", tmp_path, "--json", "--mm-per-px", 0.5, "--threads", 1)
    rows = {row["method"]: row for row in map(json.loads, out.splitlines())}
    assert (code, list(rows)) == (0, ["ltm", "sift", "orb"])
    for row in rows.values():
        assert (row["pictures"], row["parts"], row["success_50"], row["extra"], row["flipped"]) == (3, 2, 100, 0, 0)
    assert rows["sift"]["position_mm"] < 0.5
    assert rows["sift"]["angle_deg"] < 0.5
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["version"], len(results["trials"])) == (1, 9)
    assert (tmp_path / "table.csv").read_text("utf-8-sig").splitlines()[1].startswith("'=$")
    assert all(cv2.imread(str(tmp_path / name)).std() > 10 for name in ("success.png", "aspect.png"))


def test_wrong_labels_score_badly(cli, directory, tmp_path):
    (directory / "wrong.csv").write_text("image,x,y,angle\nframes/turned.png,301,180,60\nframes/level.png,,,\n")
    options = "--out", tmp_path, "--json", "-m", "sift", "--no-baselines"
    row = json.loads(cli("evaluate", "part", directory / "plate.part", directory / "wrong.csv", *options)[1])
    assert (row["flipped"], row["extra"]) == (1, 1)


def test_absence_labels_alone_give_report(cli, directory, tmp_path):
    (directory / "absent.csv").write_text("image,x,y,angle\nframes/empty.png\n")
    code, out, _ = cli(
        "evaluate", "part", directory / "plate.part", directory / "absent.csv", "--out", tmp_path, "--json"
    )
    assert (code, {json.loads(line)["auc"] for line in out.splitlines()}) == (0, {None})


def test_unknown_method_is_rejected(cli, directory, tmp_path):
    code, _, err = cli(
        "evaluate", "part", directory / "plate.part", directory / "labels.csv", "-m", "surf", "-o", tmp_path
    )
    assert (code, "sift, orb" in err) == (2, True)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffImage;X;Y;Angle\r\nframes\\level.png;150,5;260;0,0\r\n;;;\r\n",
        "Trial of Monday\n\nangle\tnote\ty\tx\timage\n\N{MINUS SIGN}0\tfine\t260\t150.5\tframes/level.png",
        'image, x, y, angle,\n"frames/level.png", 1.505e2, 260, 0\N{DEGREE SIGN},\n',
    ],
)
def test_labels_are_read_in_spreadsheet_dialects(read_labels, content):
    assert read_labels(content) == {"level": [[150.5, 260]]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("frames/level.png,150,,0", "line 2: y must be a number"),
        ("frames/level.png,nan,1,0", "x must be a number"),
        ("frames/level.png,150,5,260,5,0", "more values than the header"),
        ('frames/level.png,"1,150",260,0', "decimals or thousands"),
        ("frames/gone.png,1,2,3", "no image 'frames/gone.png'"),
        ("frames/level.png,1,2,3\nframes/level.png,1,2,3", "line 3: it repeats"),
        ("", "no rows"),
    ],
)
def test_bad_labels_name_cause(read_labels, content, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(f"image,x,y,angle\n{content}\n")


def test_output_of_find_serves_as_labels(cli, directory, read_labels):
    found = cli("find", directory / "plate.part", directory / "frames", "--csv")[1]
    centres = read_labels(found + f"{directory / 'frames' / 'level.png'},other,50,50,0\n")
    assert centres["level"] == [pytest.approx([150, 260], abs=8)]
    assert centres["turned"] == [pytest.approx([301.5, 180.25], abs=8)]


def test_labels_in_another_encoding_or_with_other_columns_are_rejected(read_labels):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read_labels(SAMPLE.read_text().encode("utf-16"))
    with pytest.raises(InputError, match="no header row"):
        read_labels("image,left,top\n")


@FUZZ
@given(st.lists(st.sampled_from(["frames/level.png", "1", "-2.5", ",", ",", "\n", '"', "\0"]) | st.text(max_size=3)))
def test_any_text_gives_finite_labels_or_input_error(read_labels, pieces):
    try:
        centres = read_labels("image,x,y,angle\n" + "".join(pieces))
    except InputError as error:
        assert "other.csv" in str(error)
    else:
        assert np.isfinite(centres["level"]).all()


@FUZZ
@given(st.lists(st.tuples(*[st.floats(-1e4, 1e4)] * 4), max_size=5), st.sampled_from([",", "\t", " ", ", "]))
def test_number_rows_accept_any_separator(tmp_path, rows, separator):
    (tmp_path / "rows.txt").write_text("".join(separator.join(map(repr, row)) + " \n" for row in rows))
    assert read_number_rows(tmp_path / "rows.txt", "a, b, c, d").tolist() == [list(row) for row in rows]


def write_otb_sequence(directory, first=1, frames=6, file="groundtruth_rect.txt"):
    for number in range(frames):
        save_scene(directory / "img" / f"{first + number:04}.jpg", Pose(TAUGHT.x + 10 * number, TAUGHT.y))
    (directory / file).write_text("".join(f"{116 + 10 * number}\t116,170 70\n" for number in range(frames)))


def test_otb_layout(cli, tmp_path):
    write_otb_sequence(tmp_path / "otb" / "BlurCar1", first=247)
    write_otb_sequence(tmp_path / "otb" / "Human4", file="groundtruth_rect.2.txt")
    (tmp_path / "otb" / "Human4" / "groundtruth_rect.1.txt").touch()
    trials = load_otb_trials(tmp_path / "otb", [5], 2)
    assert [trial.name for trial in trials] == ["BlurCar1 0247.jpg > 0252.jpg", "Human4.2 0001.jpg > 0006.jpg"]
    assert trials[0].example.region == REGION
    options = "--gap", 2, "--gap", 4, "--pairs", 1, "-m", "sift", "--no-baselines", "--out", tmp_path / "out", "--json"
    rows = [json.loads(line) for line in cli("evaluate", "otb", tmp_path / "otb", *options)[1].splitlines()]
    assert [(row["group"], row["parts"], row["auc"]) for row in rows] == [("gap 2", 2, 1), ("gap 4", 2, 1)]


def test_otb_sequences_with_unlabelled_frames(tmp_path):
    write_otb_sequence(david := tmp_path / "David", first=300, frames=2)
    for number in range(1, 300):
        (david / "img" / f"{number:04}.jpg").touch()
    assert [trial.name for trial in load_otb_trials(david, [1])] == ["David 0300.jpg > 0301.jpg"]
    with pytest.raises(InputError, match="2 boxes for 301 frames"):
        load_otb_trials(david.rename(tmp_path / "Mine"), [1])


def test_cornell_layout(cli, tmp_path):
    grasp = np.array([(-12, -45), (-12, 45), (12, 45), (12, -45)])
    for number, pose in {"0100": TAUGHT, "0101": Pose(250, 200, 70), "0102": Pose(200, 200, 10)}.items():
        save_scene(tmp_path / "01" / f"pcd{number}r.png", pose)
        corners = [*pose.apply(grasp), *[(np.nan, np.nan)] * 4]
        (tmp_path / "01" / f"pcd{number}cpos.txt").write_text("".join(f"{x} {y} \n" for x, y in corners))
    with pytest.raises(InputError, match=r"z\.txt is missing"):
        load_cornell_trials(tmp_path)
    (tmp_path / "processedData").mkdir()
    (tmp_path / "processedData" / "z.txt").write_text("0100 0 box 1\n0100 0 box 1\n0101 0 box 1\n0102 1 pen 1\n")
    (trial,) = load_cornell_trials(tmp_path)
    assert trial.example.region == pytest.approx(REGION, abs=2)
    out = cli("evaluate", "cornell", tmp_path, "-m", "sift", "--no-baselines", "--out", tmp_path / "out", "--json")[1]
    assert json.loads(out)["success_50"] == 100
