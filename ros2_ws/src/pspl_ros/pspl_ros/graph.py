"""The one description of the node graph, and a supervisor for its processes."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pspl_data.errors import PsplError
from pspl_robot.cell import load_cell
from pspl_ros.domain import lab_domain, private_domain
from skill_manager.library import Library

SHUTDOWN_SECONDS = 5


@dataclass(frozen=True)
class GraphConfig:
    cell: str  # "sim" or a file
    library: Path | None  # None: only drive and record
    episodes: Path
    device: str = "auto"

    def commands(self, domain: int) -> dict[str, list[str]]:
        """Each node's command line. Refuses a library that was not trained for the cell."""
        cell = load_cell(self.cell)
        nodes = ["twin"] * cell.simulated + ["motion", "recorder"]
        options = [f"--cell={self.cell}", f"--episodes={self.episodes.absolute()}", f"--device={self.device}"]
        if self.library:
            Library(self.library).info.signature.require(cell.signature, f"the cell {self.cell}")
            nodes += ["policy", "skill_manager"]
            options.append(f"--library={self.library.absolute()}")
        return {
            node: [sys.executable, "-m", "pspl_ros.main", node, f"--domain={domain}", *options]
            for node in nodes
        }


@dataclass(frozen=True)
class Graph:
    domain: int
    namespace: str
    processes: dict[str, subprocess.Popen[bytes]]

    def check(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise PsplError(f"the {name} node has exited with status {process.returncode}")


@contextmanager
def running(config: GraphConfig, domain: int | None = None) -> Iterator[Graph]:
    """Start the nodes, and leave none behind."""
    cell = load_cell(config.cell)
    with ExitStack() as stack:
        if cell.simulated:
            domain = stack.enter_context(private_domain(domain))
        elif domain is None:
            domain = lab_domain()
        graph = Graph(domain, cell.namespace, {})
        stack.callback(_shut_down, graph)
        for name, command in config.commands(domain).items():
            # Standard output is for results; and Ctrl-C should reach the supervisor alone.
            graph.processes[name] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=2, start_new_session=True
            )
        yield graph


def _shut_down(graph: Graph) -> None:
    for process in graph.processes.values():
        process.terminate()
    for process in graph.processes.values():
        try:
            process.wait(SHUTDOWN_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
