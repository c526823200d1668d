"""The simulated cell's node graph: `ros2 launch launch/sim.launch.py library:=FOLDER`."""

from contextlib import ExitStack
from pathlib import Path

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, OpaqueFunction, Shutdown

from pspl_data.errors import PsplError
from pspl_robot.cell import load_cell
from pspl_ros.domain import private_domain
from pspl_ros.graph import GraphConfig

_until_exit = ExitStack()


def _nodes(context: LaunchContext) -> list[Action]:
    chosen = context.launch_configurations
    cell = load_cell(chosen["cell"])
    if not cell.simulated:
        raise PsplError(f"{chosen['cell']} is not a simulated cell")
    config = GraphConfig(chosen["cell"], Path(chosen["library"]), Path(chosen["episodes"]), chosen["device"])
    domain = _until_exit.enter_context(private_domain())
    return [
        LogInfo(msg=f"the twin runs under /{cell.namespace}, with ROS_DOMAIN_ID={domain}"),
        *(
            ExecuteProcess(cmd=command, name=name, output="screen", on_exit=Shutdown())
            for name, command in config.commands(domain).items()
        ),
    ]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("library", description="A library's folder, as made by `pspl init`."),
            DeclareLaunchArgument("cell", default_value="sim", description="sim, or a twin's cell file."),
            DeclareLaunchArgument("episodes", default_value="episodes", description="The recorder's folder."),
            DeclareLaunchArgument("device", default_value="auto", choices=["auto", "cpu", "cuda"]),
            OpaqueFunction(function=_nodes),
        ]
    )
