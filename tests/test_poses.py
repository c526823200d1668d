import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from pspl_data.poses import apply_offsets, blend, offset_between, step_toward

seeds = st.integers(0, 2**32)


def two_poses(seed):
    rng = np.random.default_rng(seed)
    quats = rng.normal(size=(2, 4))
    return np.hstack([rng.uniform(-1, 1, (2, 3)), quats / np.linalg.norm(quats, axis=1, keepdims=True)])


def matrix(pose):
    result = np.eye(4)
    result[:3, :3], result[:3, 3] = Rotation.from_quat(pose[3:]).as_matrix(), pose[:3]
    return result


def angle(a, b):
    return (Rotation.from_quat(a[3:]).inv() * Rotation.from_quat(b[3:])).magnitude()


@given(seeds)
def test_offsets_agree_with_matrices_and_invert(seed):
    origin, pose = two_poses(seed)
    offset = offset_between(origin, pose)
    expected = np.linalg.inv(matrix(origin)) @ matrix(pose)
    assert np.allclose(offset[:3], expected[:3, 3])
    assert np.allclose(Rotation.from_rotvec(offset[3:]).as_matrix(), expected[:3, :3])
    assert np.allclose(matrix(apply_offsets(origin, offset[None])[0]), matrix(pose))


@given(seeds, st.floats(0, 1))
def test_blend_is_slerp(seed, share):
    poses = two_poses(seed)
    expected = Slerp([0, 1], Rotation.from_quat(poses[:, 3:]))(share).as_matrix()
    assert np.allclose(matrix(blend(*poses, share))[:3, :3], expected, atol=1e-6)
    assert np.allclose(blend(poses[0], poses[0], share), poses[0])


@given(seeds, st.floats(0.001, 3), st.floats(0.001, 4))
def test_step_toward_goes_as_far_as_its_bounds_allow(seed, distance, turn):
    start, end = two_poses(seed)
    step = step_toward(start, end, distance, turn)
    assert np.isclose(
        np.linalg.norm(step[:3] - start[:3]), min(distance, np.linalg.norm(end[:3] - start[:3]))
    )
    assert np.isclose(angle(start, step), min(turn, angle(start, end)), atol=1e-6)
