"""`pspl up`."""

import time
from dataclasses import dataclass
from pathlib import Path

from pspl_cli.command import Command, Device, require_ros, say
from pspl_robot.cell import load_cell
from skill_manager.library import SHIPPED_BASE, Library

DEFAULT_LIBRARY = Path("library")


@dataclass(frozen=True, kw_only=True)
class Up(Command):
    """Run the node graph until Ctrl-C. Nothing moves until a service or an action asks for it."""

    cell: str
    """sim, or a cell file."""
    library: Path | None = None
    """Unless named: ./library, which for sim is made from the shipped base if it is missing."""
    episodes: Path = Path("episodes")
    """Where the recorder keeps a folder for each skill."""
    domain: int | None = None
    """The ROS domain. Unless chosen: for a twin the first free one from 80, otherwise ROS_DOMAIN_ID."""
    device: Device = "auto"
    """auto takes a GPU if there is one."""

    def run(self) -> None:
        require_ros()
        from pspl_ros.client import connected
        from pspl_ros.graph import GraphConfig

        load_cell(self.cell)
        config = GraphConfig(self.cell, self.library or self._default_library(), self.episodes, self.device)
        with connected(config, self.domain) as client:
            graph = client.graph
            nodes = {name: process.pid for name, process in graph.processes.items()}
            self.show(
                {
                    "domain": graph.domain,
                    "namespace": f"/{graph.namespace}",
                    "library": config.library,
                    "nodes": nodes,
                },
                f"{', '.join(nodes)} are up under /{graph.namespace}, with ROS_DOMAIN_ID={graph.domain}",
            )
            try:
                while True:
                    graph.check()
                    time.sleep(0.1)
            except KeyboardInterrupt:
                say("shutting down")

    def _default_library(self) -> Path | None:
        if self.cell == "sim" and not DEFAULT_LIBRARY.exists():
            say(f"making ./{DEFAULT_LIBRARY} from the shipped base")
            Library.create(DEFAULT_LIBRARY, SHIPPED_BASE.read_bytes())
        if DEFAULT_LIBRARY.exists():
            return DEFAULT_LIBRARY
        say("there is no library, so skills can be recorded but neither taught nor run")
        return None
