"""From pixels to the robot's millimetres: lens, table and hand-eye calibration."""

from showonce.calibration.board import Board, BoardNotFound
from showonce.calibration.camera import Calibration
from showonce.calibration.lens import Lens
from showonce.calibration.lens_fit import calibrate_lens
from showonce.calibration.point_lists import TouchedPoints, read_points, read_poses
from showonce.calibration.pose_formats import PoseFormat
from showonce.calibration.report import Report, Result, Underdetermined
from showonce.calibration.session import Session
from showonce.calibration.table import TableSetup
from showonce.calibration.table_board import calibrate_table

__all__ = [
    "Board",
    "BoardNotFound",
    "Calibration",
    "Lens",
    "PoseFormat",
    "Report",
    "Result",
    "Session",
    "TableSetup",
    "TouchedPoints",
    "Underdetermined",
    "calibrate_lens",
    "calibrate_table",
    "read_points",
    "read_poses",
]
