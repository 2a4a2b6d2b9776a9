import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from showonce import InputError
from showonce.calibration import PoseFormat, read_points, read_poses, rigid

IMAGE_PATHS = [Path("a.png"), Path("b.png")]


@pytest.fixture
def save_list(tmp_path):
    def save(text):
        (tmp_path / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "list.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "u,v,x,y,z\n10.5,20,1400.25,-50,3\n30,40,500,60.125,3\n",
        "\ufeffCell 4, March;;;;\r\n;;;;\r\nU;V;X;Y;Z\r\n10,5;20;1400,25;-50;3\r\n30;40;500;60,125;3\r\n;;;;\r\n",
        'sep=,\n"Robot X [mm]",Robot Y [mm],z_mm,X (px),Y (px),Note\n'
        '"1400,25",\u221250,3,"10,5",20,"a, b"\n500,"60,125",3,30,40\n',
        "#\tpixel_x\tpixel_y\tx (m)\ty (cm)\tz\r1\t10.5\t20\t1.40025\t-5\t3\r2\t30\t40\t0.5\t6.0125\t+3e0",
        "id;u;v;x;y;z\n;px;px;[mm];[mm];cm\n1;10,5;20;1.400,25;-50;0,3\n2;30;40;500;60,125;0,3\nTotal;40,5;60;1;1;1",
        "name,u,v,x,y,z\n#1,10.5,20,1400.25,-50,3\n# #2,1,1,1,1,1\n#3,30,40,500,60.125,3",
        "u;v;x;y;z\n10.5;20;1\u00a0400.25;-50;3\n30;40;500;60.125;3",
        "# by hand\n# u    v   x        y      z\n10.5  20  1400.25  -50     3\n30    40  500       60.125 3",
        "Pr\u00fcfung\nu;v;x;y;z\n10.5;20;1400.25;-50;3\n30;40;500;60.125;3".encode("cp1252"),
    ],
)
def test_points_are_read_in_spreadsheet_dialects(save_list, text):
    points = read_points(save_list(text))
    assert points.pixels.tolist() == [[10.5, 20], [30, 40]]
    assert points.robot == pytest.approx(np.array([[1400.25, -50, 3], [500, 60.125, 3]]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3,4\n", "no header"),
        ("u,v,x,y\n", "no rows"),
        ("u,v,x,y\n1,2,3,4\n1,2,,4\n", "line 3: x must be a number"),
        ("u,v,x,y\n1,2,3,5,4\n", "line 2 has more cells"),
        ("u;v;x;y\n1,5;2;1.400;4\n", "line 2: 1.400 could be in thousands"),
        ('u,v,x,y\n1,2,"1,400",4\n', "1,400 could be in thousands"),
        ("u;v;x;y\n1;2;1.400;4\n", "1.400 could be in thousands"),
        ("u,v,x,y\n1,2,3 mm,4\n", "without a unit"),
        ("u,v,x,X,y\n1,2,3,4,5\n", "both 'x' and 'X'"),
        ("u,v,x (ft),y\n1,2,3,4\n", "unknown unit"),
        ("u,v,x,y\n1,2,3,4\n".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_malformed_or_ambiguous_list_is_rejected(save_list, text, message):
    with pytest.raises(InputError, match=f"list.csv: .*{message}"):
        read_points(save_list(text))


@pytest.mark.parametrize(
    "text",
    [
        "400 -50 30 30 0 180\n1 2 3.5 0 0 180\n",
        "Poses\n400;-50;30;30;0;180\n1;2;3,5;0;0;180\n",
        "b.png,1,2,3.5,0,0,180\nA.PNG,400,-50,30,30,0,180\n",
        "C,B,A,X (m),Y,Z,Picture\n180,0,0,0.001,2,3.5,C:\\shots\\b.png\n180,0,30,0.4,-50,30,a\n",
    ],
)
def test_poses_by_row_or_by_name(save_list, text):
    poses = read_poses(save_list(text), PoseFormat.KUKA, IMAGE_PATHS)
    assert np.array(poses) == pytest.approx(
        np.array([rigid.make_tool_down_pose(400, -50, 30, 30), rigid.make_tool_down_pose(1, 2, 3.5, 0)])
    )


@pytest.mark.field_report(22)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3 0 0 180\n", "1 poses for 2 images"),
        ("a.png 1 2 3 0 0 180\nc.png 1 2 3 0 0 180\n", "b.png is named in 0 rows"),
        ("x,y,z,w,p,r\n1,2,3,180,0,0\n1,2,3,180,0,0\n", "another format"),
        ("1,1,2,3,0,0,180\n2,1,2,3,0,0,180\n", "line 1 has 7 numbers"),
        ("x,y,z,a (rad),b,c\n1,2,3,3.1,0,0\n", "must be in degrees"),
    ],
)
def test_poses_that_cannot_be_paired_safely_are_rejected(save_list, text, message):
    with pytest.raises(InputError, match=message):
        read_poses(save_list(text), PoseFormat.KUKA, IMAGE_PATHS)


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("FUZZ", 100)),
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.lists(
        st.sampled_from([*',;\t "\n#-.', "u,v,x,y\n", "x;y;z;a;b;c\n", "1,2,3,4", "1;2;3;4;5;6", "1e999", "7"])
    ).map("".join)
    | st.binary()
)
def test_fuzz_list_gives_finite_numbers_or_rejection(save_list, text):
    with suppress(InputError):
        assert np.isfinite(read_points(save_list(text)).robot).all()
    with suppress(InputError):
        assert np.isfinite(read_poses(save_list(text), PoseFormat.KUKA, IMAGE_PATHS[:1])).all()


def test_three_decimals_are_not_parsed_as_thousands(save_list):
    assert read_points(save_list("u;v;x;y\n10;20;412,345;-1,250\n")).robot.tolist() == [[412.345, -1.25]]
