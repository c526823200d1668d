"""The twin's hand, behind the actions of franka_gripper."""

from typing import Any

from control_msgs.action import GripperCommand
from franka_msgs.action import Grasp, Homing, Move
from std_srvs.srv import Trigger

from pspl_robot.robots import MAX_WIDTH
from pspl_ros import topics
from pspl_ros.node import PsplNode
from pspl_sim.gripper import GripperGoal
from pspl_sim.twin import Twin

_DEFAULT_SPEED = 0.1
_DEFAULT_TOLERANCE = 0.005


class GripperServer:
    def __init__(self, node: PsplNode, twin: Twin) -> None:
        self._node, self._twin = node, twin
        arm = node.cell.arm
        node.add_action_server(Move, topics.gripper(arm, "move"), self._move)
        node.add_action_server(Grasp, topics.gripper(arm, "grasp"), self._grasp)
        node.add_action_server(Homing, topics.gripper(arm, "homing"), self._home)
        node.add_action_server(GripperCommand, topics.gripper(arm, "gripper_action"), self._command)
        node.serve(Trigger, topics.gripper(arm, "stop"), lambda request, reply: twin.gripper.stop())

    async def _move(self, handle: Any) -> Any:
        return await self._franka(Move, handle, GripperGoal(handle.request.width, handle.request.speed))

    async def _grasp(self, handle: Any) -> Any:
        asked = handle.request
        goal = GripperGoal(asked.width, asked.speed, asked.force, asked.epsilon.inner, asked.epsilon.outer)
        return await self._franka(Grasp, handle, goal)

    async def _home(self, handle: Any) -> Any:
        sweep = GripperGoal(0.0, _DEFAULT_SPEED), GripperGoal(MAX_WIDTH, _DEFAULT_SPEED)
        return await self._franka(Homing, handle, *sweep)

    async def _command(self, handle: Any) -> Any:
        """The goal is half the width, but the result all of it. Closing is a grasp, opening a move."""
        width, force = 2 * handle.request.command.position, handle.request.command.max_effort
        goal = GripperGoal(width, _DEFAULT_SPEED, inner=_DEFAULT_TOLERANCE, outer=_DEFAULT_TOLERANCE)
        if width < self._twin.width and force > 0:
            goal.force = force
        reached = await self._execute(handle, goal)
        return GripperCommand.Result(position=self._twin.width, reached_goal=reached)

    async def _franka(self, kind: Any, handle: Any, *goals: GripperGoal) -> Any:
        success = await self._execute(handle, *goals)
        return kind.Result(success=success, error="" if success else "the fingers did not reach the width")

    async def _execute(self, handle: Any, *goals: GripperGoal) -> bool:
        for goal in goals:
            self._twin.gripper.command(goal)
        await self._node.until(lambda: goals[-1].success is not None or handle.is_cancel_requested)
        if handle.is_cancel_requested:
            self._twin.gripper.stop()
            handle.canceled()
            return False
        (handle.succeed if goals[-1].success else handle.abort)()
        return bool(goals[-1].success)
