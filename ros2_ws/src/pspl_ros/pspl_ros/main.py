"""Runs one node in this process, on one single-threaded executor."""

import argparse
import ctypes
import importlib
import os
import signal
import sys
import threading
from pathlib import Path

from pspl_data.errors import PsplError
from pspl_robot.cell import load_cell
from pspl_ros.domain import PRIVATE_DOMAINS, reserved, stay_on_this_host

NODES = {
    "twin": "TwinNode",
    "motion": "MotionNode",
    "recorder": "RecorderNode",
    "policy": "PolicyNode",
    "skill_manager": "SkillManagerNode",
}
_PR_SET_PDEATHSIG = 1


def main() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)  # never outlive whoever started the graph
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("node", choices=NODES)
    parser.add_argument("--cell", required=True)
    parser.add_argument("--domain", type=int, required=True)
    parser.add_argument("--episodes", type=Path, default=Path("episodes"))
    parser.add_argument("--library", type=Path)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    try:
        # Two motion nodes would fight over one arm.
        with reserved(f"{options.domain}-{options.node}-{load_cell(options.cell).namespace}") as free:
            if not free:
                raise PsplError(f"this node is running already for this cell, in domain {options.domain}")
            _run(options)
    except (PsplError, OSError) as error:
        sys.exit(f"{options.node}: {error}")


def _run(options: argparse.Namespace) -> None:
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    stay_on_this_host()

    import cv2
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    from pspl_ros.graph import GraphConfig

    cv2.setNumThreads(0)
    cell = load_cell(options.cell)
    if cell.simulated and options.domain not in PRIVATE_DOMAINS:
        raise PsplError(
            f"a simulated cell runs only in domains {PRIVATE_DOMAINS[0]} to {PRIVATE_DOMAINS[-1]}"
        )
    node_type = getattr(importlib.import_module(f"pspl_ros.{options.node}_node"), NODES[options.node])
    rclpy.init(args=[], domain_id=options.domain, signal_handler_options=SignalHandlerOptions.NO)
    node = node_type(cell, GraphConfig(options.cell, options.library, options.episodes, options.device))
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while not stopping.is_set():
            executor.spin_once(timeout_sec=0.1)
    finally:
        node.close()
        node.destroy_node()
        rclpy.shutdown()


if __name__ == "__main__":
    main()
