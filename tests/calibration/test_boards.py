import subprocess

import numpy as np
import pytest
from synthetic_calibration import SMALL_LENS, make_pose, render_board_image

from showonce import InputError
from showonce.calibration import Board, BoardNotFound, rigid


def make_board_pose(board, x=0, spin=0):
    return make_pose(x, 0, 480, 15, -10, spin) @ rigid.make_transform(np.eye(3), -board.points.mean(0))


@pytest.mark.parametrize("spin", [5, 100, 185, -80])
@pytest.mark.parametrize("spec", ["charuco:6x5:25", "chessboard:6x5:25"])
def test_corner_ids_are_rotation_invariant(spec, spin):
    board = Board.parse(spec)
    view = board.detect(render_board_image(board, make_board_pose(board, spin=spin), SMALL_LENS))
    residuals = view.pixels - SMALL_LENS.project(rigid.apply(make_board_pose(board, spin=spin), view.points))
    assert len(residuals) == 30
    assert np.abs(residuals).max() < 0.15
    assert np.abs(residuals.mean(0)).max() < 0.02


def test_charuco_is_detected_when_cropped_and_twelve_bit():
    board = Board.parse("charuco:6x5:25")
    view = board.detect(render_board_image(board, make_board_pose(board, x=150), SMALL_LENS).astype(np.uint16) * 16)
    assert 8 <= len(view.corner_ids) < 30
    assert view.pixels == pytest.approx(
        SMALL_LENS.project(rigid.apply(make_board_pose(board, x=150), view.points)), abs=0.15
    )


@pytest.mark.parametrize("kind", ["chessboard", "charuco"])
@pytest.mark.parametrize("count", ["7x6", "5x4", "5x6"])
def test_wrong_corner_count_is_not_detected(kind, count):
    if (kind, count) == ("chessboard", "5x6"):
        count = "6x3"  # a chessboard is the same board when turned
    board = Board.parse(f"{kind}:6x5:25")
    with pytest.raises(BoardNotFound, match="inner corners"):
        Board.parse(f"{kind}:{count}:25").detect(board.render(2))


@pytest.mark.parametrize("shape", [(1, 1), (3, 5000), (200, 300)])
def test_image_without_board_is_rejected(shape):
    with pytest.raises(BoardNotFound):
        Board.parse("chessboard:4x6:30").detect(np.zeros(shape, np.uint8))


def test_board_specifications_are_parsed_and_validated():
    assert Board.parse("Chessboard: 4 X 6 : 22,5 mm") == Board("chessboard", 4, 6, 22.5)
    other = Board.parse("charuco:9x7:20:15:DICT_5X5_100:legacy")
    assert Board.parse(str(other)) == other
    assert len(other.detect(other.render(3)).corner_ids) == 63
    for bad in (
        "4x6",
        "chessboard:4x6:0.03",
        "charuco:2x9:20",
        "charuco:9x7:20:25",
        "charuco:9x7:20:15:7x9",
        "charuco:99x99:5",
    ):
        with pytest.raises(InputError):
            Board.parse(bad)


@pytest.mark.parametrize(("spec", "paper"), [("charuco:11x7:20", "letter"), ("chessboard:4x7:23.5", "a4")])
def test_printed_board_is_true_to_size(cli, require_program, tmp_path, spec, paper):
    assert cli("calibrate", "board", "--board", spec, "--paper", paper, "-o", tmp_path / "board.pdf")[0] == 0
    subprocess.run(
        [require_program("pdftoppm"), "-r", "127", "-gray", "-singlefile", tmp_path / "board.pdf", tmp_path / "page"],
        check=True,
    )
    board = Board.parse(spec)
    view = board.detect(tmp_path / "page.pgm")
    assert len(view.corner_ids) == len(board.points)
    assert (view.pixels - view.pixels.mean(0)) / 5 == pytest.approx((view.points - view.points.mean(0))[:, :2], abs=0.1)


def test_board_larger_than_paper_is_rejected(cli, tmp_path):
    code, _, error = cli("calibrate", "board", "--board", "charuco:20x20:30", "--paper", "a4", "-o", tmp_path / "b.pdf")
    assert (code, "does not fit on a4" in error) == (2, True)
