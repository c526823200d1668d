"""The only node that commands the arm and the gripper. It imports no torch."""

from typing import Any

from franka_msgs.action import Grasp, Move
from franka_msgs.msg import GraspEpsilon
from pspl_interfaces.msg import ActionChunk, MotionStatus
from pspl_interfaces.srv import Engage, Release
from rclpy.action import ActionClient
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from pspl_data.errors import PsplError
from pspl_robot import grip
from pspl_robot.cell import Cell
from pspl_robot.motion import TICK, Motion
from pspl_robot.robots import MAX_WIDTH
from pspl_ros import convert, topics
from pspl_ros.graph import GraphConfig
from pspl_ros.node import PsplNode
from pspl_ros.sensors import ArmSensor


class MotionNode(PsplNode):
    def __init__(self, cell: Cell, config: GraphConfig) -> None:
        super().__init__("motion", cell)
        self._motion, self._arm = Motion(cell), ArmSensor(self)
        self._stops = 0
        self._trajectories = self.create_publisher(
            JointTrajectory, topics.trajectory(cell.arm), topics.RELIABLE
        )
        self._status = self.create_publisher(MotionStatus, topics.STATUS, topics.RELIABLE)
        self._grasp = ActionClient(self, Grasp, topics.gripper(cell.arm, "grasp"))
        self._move = ActionClient(self, Move, topics.gripper(cell.arm, "move"))
        self.create_subscription(ActionChunk, topics.CHUNKS, self._on_chunk, topics.RELIABLE)
        self.serve(Engage, topics.ENGAGE, self._engage)
        self.serve(Release, topics.RELEASE, self._release)
        self.serve(Trigger, "stop", self._stop)
        self.create_timer(TICK, self._tick)

    def close(self) -> None:
        self._motion.halt("the motion node is shutting down")
        self._tick()

    def _driver_fault(self) -> str:
        if not self._trajectories.get_subscription_count():
            return f"no controller listens on {self._trajectories.topic_name}"
        if not (self._grasp.server_is_ready() and self._move.server_is_ready()):
            return f"the actions of {self.cell.arm.gripper_node} are not available"
        return self._arm.fault()

    async def _engage(self, request: Any, reply: Any) -> None:
        asked_at = self.now() - max(request.request_age, 0.0)
        await self.require(self._driver_fault)
        reply.lease = self._motion.engage(
            request.source, self.now(), self._arm.history[-1], self.now() - asked_at
        )

    def _release(self, request: Any, reply: Any) -> None:
        if request.lease == self._motion.lease:
            self._motion.halt(f"the {self._motion.source} released the arm")

    def _stop(self, request: Any, reply: Any) -> None:
        self._stops += 1
        self._motion.stop(self.now())
        self._tick()

    def _on_chunk(self, message: ActionChunk) -> None:
        try:
            self._motion.submit(message.lease, convert.chunk_from(message), self.now())
        except PsplError as error:
            if message.lease == self._motion.lease:
                self._motion.halt(str(error))

    def _tick(self) -> None:
        motion, now = self._motion, self.now()
        if fault := self._arm.fault():
            motion.halt(fault)
        if self._arm.history:
            command = motion.tick(now, self._arm.history[-1])
            if command.trajectory:
                self._trajectories.publish(
                    convert.trajectory_message(command.trajectory, self.cell.arm.joint_names)
                )
            if command.close_gripper is not None:
                self.executor.create_task(self._grip(command.close_gripper))
        status = MotionStatus(
            header=convert.header(now),
            source=motion.source,
            lease=motion.lease,
            reason=motion.reason,
            target=convert.pose_message(motion.base_T_target),
            gripper_closed=motion.gripper_closed,
        )
        self._status.publish(status)

    async def _grip(self, close: bool) -> None:
        if close:
            epsilon = GraspEpsilon(outer=grip.OUTER_TOLERANCE)
            force = float(self.cell.grasp_force)
            sent = self._grasp.send_goal_async(
                Grasp.Goal(width=0.0, epsilon=epsilon, speed=grip.SPEED, force=force)
            )
        else:
            sent = self._move.send_goal_async(Move.Goal(width=MAX_WIDTH, speed=grip.SPEED))
        stops = self._stops
        goal = await sent
        answer = goal.get_result_async()
        await self.until(lambda: answer.done() or self._stops > stops)
        if not answer.done():
            goal.cancel_goal_async()  # fingers on their way stop too; a finished grasp keeps its hold
        self._motion.gripper_done((await answer).result.success)
