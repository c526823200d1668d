import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pspl_data.actions import Chunk
from pspl_data.errors import PsplError
from pspl_robot.kinematics import Kinematics
from pspl_robot.motion import MAX_IK_MISS, MAX_JOINT_LEAD, MAX_LEAD, OPERATOR, POLICY, TICK, ArmState, Motion
from pspl_robot.trajectory import JERK
from pspl_sim.controller import TrajectoryController

# Franka's published modified Denavit-Hartenberg parameters: a, d, alpha.
DH = [
    (0, 0.333, 0),
    (0, 0, -1),
    (0, 0.316, 1),
    (0.0825, 0, 1),
    (-0.0825, 0.384, -1),
    (0, 0, 1),
    (0.088, 0, 1),
]


class Rig:
    """The motion code, on an arm that follows its commands perfectly unless it is stuck."""

    def __init__(self, cell, source=POLICY):
        self.now, self.joints, self.stuck = 0.0, np.array(cell.home), False
        self.motion, self.controller = Motion(cell), TrajectoryController(self.joints)
        self.start = Kinematics(cell).forward(self.joints)
        self.lease = self.motion.engage(source, 0.0, self.state) if source else 0

    @property
    def state(self):
        return ArmState(self.now, self.joints, 0.08)

    def ask(self, shift, closed=False, steps=8, age=0.0):
        pose = self.start + np.append(shift, [0, 0, 0, 0])
        self.motion.submit(
            self.lease, Chunk(self.now - age, np.tile(pose, (steps, 1)), np.full(steps, closed)), self.now
        )

    def run(self, seconds):
        commands = []
        for _ in range(round(seconds / TICK)):
            commands.append(self.motion.tick(self.now, self.state))
            if commands[-1].trajectory:
                self.controller.accept(commands[-1].trajectory, self.now)
            self.now += TICK
            if not self.stuck:
                self.joints = self.controller.sample(np.array([self.now]))[0][0]
        return commands


@given(st.integers(0, 2**32))
def test_forward_kinematics_match_the_dh_table(cell, seed):
    joints = np.random.default_rng(seed).uniform(cell.arm.lower, cell.arm.upper)
    position, rotation = np.zeros(3), Rotation.identity()
    for (a, d, quarter_turns), angle in zip(
        [*DH, (0, 0.107 + 0.1034, 0)], [*joints, -np.pi / 4], strict=True
    ):
        position = position + rotation.apply([a, 0, 0])
        rotation = rotation * Rotation.from_euler("XZ", [quarter_turns * np.pi / 2, angle])
        position = position + rotation.apply([0, 0, d])
    pose = Kinematics(cell).forward(joints)
    assert np.allclose(pose[:3], position)
    assert (rotation.inv() * Rotation.from_quat(pose[3:])).magnitude() < 1e-7


@given(st.integers(0, 2**32), st.sampled_from(["fr3", "panda"]))
def test_wild_actions_break_no_limit_and_always_end_at_rest(cell, seed, robot):
    cell, rng = cell.model_copy(update={"robot": robot}), np.random.default_rng(seed)
    rig, arm, hand = Rig(cell), cell.arm, Kinematics(cell).forward
    for _ in range(8):
        quat = rng.normal(size=4)
        pose = np.append(rng.uniform(-2, 2, 3), quat / np.linalg.norm(quat))
        rig.motion.submit(rig.lease, Chunk(rig.now, pose[None], np.array([False])), rig.now)
        for _ in range(rng.integers(1, 45)):
            before, joints = rig.motion.base_T_target, rig.joints
            (command,) = rig.run(TICK)
            position, velocity, acceleration = command.trajectory.states.transpose(1, 0, 2)
            assert np.allclose(position[0], joints, atol=1e-6)
            assert (position > arm.lower).all()
            assert (position < arm.upper).all()
            assert (np.abs(velocity) < arm.velocity).all()
            assert (np.abs(acceleration) < arm.acceleration).all()
            assert (np.abs(np.diff(acceleration, axis=0)) <= JERK * TICK + 1e-6).all()
            assert not velocity[-1].any()
            assert command.trajectory.times[-1] < 1.0
            target = rig.motion.base_T_target[:3]
            if np.abs(position[-1] - joints).max() < MAX_JOINT_LEAD - 1e-6:
                assert np.linalg.norm(hand(position[-1])[:3] - target) < MAX_IK_MISS
            assert np.linalg.norm(target - before[:3]) <= cell.max_speed * TICK + 1e-9
            assert (target >= np.array(cell.workspace_low) - 1e-9).all()
            assert (target <= np.array(cell.workspace_high) + 1e-9).all()


def test_the_hand_arrives_at_its_target(cell):
    rig = Rig(cell)
    rig.ask([0.05, -0.08, -0.1], steps=15)
    rig.run(1.5)
    assert np.allclose(
        Kinematics(cell).forward(rig.joints)[:3] - rig.start[:3], [0.05, -0.08, -0.1], atol=5e-4
    )


def test_nothing_moves_without_the_current_lease(cell):
    idle = Rig(cell, source=None)
    idle.ask([0.1, 0, 0], closed=True)
    assert not any(command.trajectory or command.close_gripper for command in idle.run(0.5))
    displaced = Rig(cell)
    displaced.motion.engage(OPERATOR, 0.0, displaced.state)
    displaced.ask([0.1, 0, 0])
    displaced.run(0.5)
    assert np.allclose(displaced.joints, cell.home, atol=1e-4)
    with pytest.raises(PsplError, match="the operator has the arm"):
        displaced.motion.engage(POLICY, displaced.now, displaced.state)


def test_a_halt_brakes_once_and_ignores_later_chunks(cell):
    rig = Rig(cell)
    rig.ask([0, 0.3, 0], closed=True)
    rig.run(0.4)
    rig.motion.halt("stop")
    rig.motion.gripper_done(True)
    rig.ask([0, -0.3, 0])
    brake, *rest = rig.run(1.0)
    assert brake.trajectory.times[-1] < 0.35
    assert not any(command.trajectory or command.close_gripper is not None for command in rest)


def test_late_actions_are_dropped_and_silence_ends_the_run(cell):
    rig = Rig(cell)
    rig.ask([0.1, 0, 0], age=2.0)
    rig.run(1.2)
    assert np.allclose(rig.joints, cell.home, atol=1e-4)
    assert (rig.motion.source, "too late" in rig.motion.reason) == ("", True)


def test_stale_joint_states_end_the_run(cell):
    rig = Rig(cell)
    rig.motion.tick(0.5, rig.state)
    assert "stale" in rig.motion.reason


def test_the_target_stays_near_a_blocked_hand(cell):
    rig = Rig(cell)
    rig.stuck = True
    rig.ask([0, 0.3, 0], steps=20)
    rig.run(2.0)
    assert np.linalg.norm(rig.motion.base_T_target[:3] - rig.start[:3]) == pytest.approx(MAX_LEAD)


def test_the_gripper_gets_transitions_only_one_at_a_time(cell):
    rig = Rig(cell)

    def sent(closed):
        rig.ask([0, 0, 0], closed)
        return [command.close_gripper for command in rig.run(0.2) if command.close_gripper is not None]

    assert [sent(False), sent(True), sent(True), sent(False)] == [[], [True], [], []]
    rig.motion.gripper_done(True)
    assert sent(False) == [False]


def test_a_silent_or_failing_gripper_ends_the_run(cell):
    silent, failing = Rig(cell), Rig(cell)
    for rig in (silent, failing):
        rig.ask([0, 0, 0], closed=True, steps=50)
    silent.run(4.5)
    assert "does not answer" in silent.motion.reason
    with pytest.raises(PsplError, match="does not answer"):
        silent.motion.engage(POLICY, silent.now, silent.state)
    failing.run(0.1)
    failing.motion.gripper_done(False)
    assert "gripper failed" in failing.motion.reason


@pytest.mark.parametrize("close", [False, True])
def test_half_open_fingers_wait_for_a_request_and_then_obey_it(cell, close):
    rig = Rig(cell, source=None)
    rig.lease = rig.motion.engage(POLICY, 0.0, ArmState(0.0, rig.joints, 0.06))
    assert all(command.close_gripper is None for command in rig.run(0.2))
    rig.ask([0, 0, 0], close)
    assert rig.run(TICK)[0].close_gripper is close


def test_a_stop_also_refuses_requests_that_were_on_their_way(cell):
    rig = Rig(cell, source=None)
    rig.motion.stop(rig.now)
    rig.run(0.5)
    with pytest.raises(PsplError, match="stop was called"):
        rig.motion.engage(POLICY, rig.now, rig.state, request_age=0.6)
    assert rig.motion.engage(POLICY, rig.now, rig.state, request_age=0.1) == 1


def test_holding_still_in_an_odd_posture_moves_no_joint(cell):
    odd = cell.model_copy(update={"workspace_low": (-1, -1, 0), "workspace_high": (1, 1, 1)})
    rig, posture = Rig(odd, source=None), np.array([1.2, -0.8, -1.2, -2.2, -0.8, 1.9, 0.9])
    rig.joints, rig.start = posture, Kinematics(odd).forward(posture)
    rig.lease = rig.motion.engage(OPERATOR, 0.0, rig.state)
    rig.ask([0, 0, 0])
    rig.run(1.0)
    assert np.allclose(rig.joints, posture, atol=1e-5)


def test_an_arm_outside_the_workspace_is_not_dragged_in(cell):
    with pytest.raises(PsplError, match="outside the cell's workspace"):
        Rig(cell.model_copy(update={"workspace_high": (0.74, 0.36, 0.1)}))


@pytest.mark.parametrize(
    "pose", [[np.nan, 0, 0, 0, 0, 0, 1], [0, 0, 0, 0, 0, 0, 0], [1e308, 0, 0, 0, 0, 0, 1]]
)
def test_malformed_chunks_are_refused(pose):
    with pytest.raises(PsplError):
        Chunk(0.0, np.array([pose], float), np.array([False]))
