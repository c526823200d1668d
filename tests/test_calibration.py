import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pspl_data.errors import PsplError
from pspl_robot.calibration.hand_eye import solve
from pspl_robot.calibration.pose_sets import read_pose_set
from pspl_robot.calibration.result import load_result
from pspl_robot.calibration.transforms import rigid, rotation_of, to_matrix

MOUNTS = ("fixed", "wrist")


def scatter(rng, count, distance, angle):
    """Poses about the identity, with these standard deviations on each axis (m, degrees)."""
    turns = Rotation.from_rotvec(rng.normal(size=(count, 3)) * angle, degrees=True)
    return rigid(rng.normal(size=(count, 3)) * distance, turns)


def pose_set(mount, seed=0, count=20, turn=20, reach=0.08, noise=(0.0005, 0.1)):
    """`base_T_hand`, `camera_T_board` and the true camera, which like the board may face any way."""
    rng = np.random.default_rng(seed)
    on_hand, on_base = scatter(rng, 1, 0.05, 180)[0], scatter(rng, 1, 0.3, 180)[0]
    base_T_hand = to_matrix([0.4, 0, 0.3, 1, 0, 0, 0]) @ scatter(rng, count, reach, np.array(turn))
    base_T_held = base_T_hand @ on_hand
    views = np.linalg.inv(base_T_held) @ on_base if mount == "wrist" else np.linalg.inv(on_base) @ base_T_held
    return base_T_hand, views @ scatter(rng, count, *noise), on_hand if mount == "wrist" else on_base


def distance(a, b):
    """In millimetres and degrees."""
    offset = np.linalg.inv(a) @ b
    return np.array([np.linalg.norm(offset[:3, 3]) * 1000, np.degrees(rotation_of(offset).magnitude())])


def write(path, base_T_hand, camera_T_board):
    path.write_text(json.dumps(np.stack([base_T_hand, camera_T_board], axis=1).tolist(), indent=1))
    return path


def test_the_public_pose_set_gives_the_known_camera(pspl, refused, outside):
    path = outside("handeye/pose_samples.json")
    result = pspl("calibrate", "solve", path, "--mount", "fixed")
    assert np.linalg.norm(np.subtract(result["translation"], (0.6595, -0.2501, 0.8303))) < 0.002
    assert result["residual_mm"] < 3 * np.sqrt(3)
    assert (result["samples"], result["rejected"]) == (50, [])
    assert "use --mount fixed" in refused("calibrate", "solve", path, "--mount", "wrist")


def test_a_windows_file_is_solved_and_the_result_stored(pspl, refused, tmp_path):
    hands, views, truth = pose_set("wrist")
    views[7, 0, 3] += 0.05
    path, out = write(tmp_path / "my poses.json", hands, views), tmp_path / "result.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    result = pspl("calibrate", "solve", path, "--mount", "wrist", "--out", out)
    assert (distance(truth, to_matrix(result["translation"] + result["orientation"])) < (2, 0.3)).all()
    assert [each["sample"] for each in result["rejected"]] == [7]
    assert (load_result(out).format, list(load_result(out).translation)) == (1, result["translation"])
    assert "would overwrite" in refused("calibrate", "solve", path, "--mount", "wrist", "--out", path)


@settings(max_examples=12)
@given(st.sampled_from(MOUNTS), st.integers(0, 10**6), st.integers(16, 40), st.floats(0, 0.25))
def test_noise_and_outliers_leave_the_answer_within_its_uncertainty(mount, seed, count, share):
    hands, views, truth = pose_set(mount, seed, count)
    rng = np.random.default_rng(seed + 1)
    outliers = np.sort(rng.choice(count, int(share * count), replace=False))
    for index in outliers:
        views[index] = views[index] @ scatter(rng, 1, *[(0.1, 0), (0, 30), (0.1, 30)][index % 3])[0]
    fit = solve(hands, views, mount)
    assert np.flatnonzero(~fit.kept).tolist() == outliers.tolist()
    error = distance(truth, fit.mount_T_camera)
    assert (error < (3, 0.3)).all()
    assert (error < 4 * fit.uncertainty * (1000, 180 / np.pi)).all()


@pytest.mark.parametrize("mount", MOUNTS)
def test_the_fewest_exact_samples_give_the_exact_answer(mount):
    hands, views, truth = pose_set(mount, count=8, noise=(0, 0))
    assert (distance(truth, solve(hands, views, mount).mount_T_camera) < 1e-4).all()


@pytest.mark.parametrize(("mount", "wrong"), [MOUNTS, MOUNTS[::-1]])
@pytest.mark.parametrize("motion", [{}, {"turn": (10, 10, 0), "reach": 0.002}])
def test_the_wrong_mount_is_refused(mount, wrong, motion):
    with pytest.raises(PsplError, match=f"use --mount {mount}"):
        solve(*pose_set(mount, **motion)[:2], wrong)


@pytest.mark.parametrize(
    ("motion", "cause"),
    [
        ({"count": 7}, "too few samples: 7"),
        ({"turn": 0}, "too little rotation"),
        ({"turn": 3}, "too little rotation"),
        ({"turn": (1, 1, 40)}, "one axis only"),
        ({"noise": (0.03, 5)}, "neither mount"),
        ({"count": 10, "turn": 9, "noise": (0.007, 0.9)}, "fix the camera only to"),
    ],
)
def test_samples_that_do_not_determine_the_camera_are_refused(refused, tmp_path, motion, cause):
    path, out = write(tmp_path / "poses.json", *pose_set("fixed", **motion)[:2]), tmp_path / "result.json"
    assert cause in refused("calibrate", "solve", path, "--mount", "fixed", "--out", out)
    assert not out.exists()


def test_rotation_that_only_outliers_supply_does_not_count():
    hands, views, _ = pose_set("wrist", turn=(0, 0, 40))
    hands[:4] = hands[:4] @ scatter(np.random.default_rng(1), 4, 0, 40)
    with pytest.raises(PsplError):
        solve(hands, views, "wrist")


def test_a_camera_that_slipped_halfway_is_refused():
    hands, views, _ = pose_set("fixed")
    views[10:] = rigid((0.04, 0, 0), Rotation.from_euler("y", 5, degrees=True)) @ views[10:]
    with pytest.raises(PsplError, match="neither mount"):
        solve(hands, views, "fixed")


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (np.diag([1.1, 1, 1, 1]).tolist(), "scales"),
        (np.diag([-1, 1, 1, 1]).tolist(), "mirrors"),
        (to_matrix([0.1, 0, 0, 0, 0, 0, 1]).T.tolist(), "transposed"),
        (to_matrix([400, 0, 0, 0, 0, 0, 1]).tolist(), "use metres"),
        (np.full((4, 4), np.nan).tolist(), "not finite"),
        ([[10**400] * 4] * 4, "not finite"),
        (np.eye(3).tolist(), "4x4"),
        ([["1"] * 4] * 4, "4x4"),
    ],
)
def test_a_bad_matrix_is_refused_by_index(tmp_path, matrix, cause):
    pairs = [[np.eye(4).tolist()] * 2 for _ in range(10)]
    pairs[4][1] = matrix
    (tmp_path / "poses.json").write_text(json.dumps(pairs))
    with pytest.raises(PsplError, match=f"camera_T_board in sample 4 .*{cause}"):
        read_pose_set(tmp_path / "poses.json")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not valid JSON"),
        (b"\x89PNG\r\n", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b" " * 2_000_001, "larger than 2000000 bytes"),
        (b"{}", "list of pairs"),
        (b"[[1, 2, 3]]", "sample 0"),
        (b"[" + b"0," * 1000 + b"0]", "the limit is 1000"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_pose_set_is_refused(tmp_path, content, cause):
    (tmp_path / "poses.json").write_bytes(content)
    with pytest.raises(PsplError, match=cause):
        read_pose_set(tmp_path / "poses.json")


def test_a_missing_file_and_an_empty_folder_are_refused(refused, tmp_path):
    assert "not a file" in refused("calibrate", "solve", tmp_path / "none.json", "--mount", "fixed")
    assert "lacks captures.json" in refused("calibrate", "solve", tmp_path, "--mount", "fixed")
