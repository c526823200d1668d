"""Blocking calls into a running graph, for commands and scripts."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import rclpy
from pspl_interfaces import action, srv
from rclpy.action import ActionClient
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from pspl_data.errors import PsplError
from pspl_ros import topics
from pspl_ros.domain import stay_on_this_host
from pspl_ros.graph import Graph, GraphConfig, running

START_UP_SECONDS = 90.0
SERVICES = {
    "twin": {"twin/reset": srv.ResetScene, "twin/demonstrate": srv.Demonstrate, "twin/judge": srv.JudgeTask},
    "motion": {"stop": Trigger, topics.ENGAGE: srv.Engage, topics.RELEASE: srv.Release},
    "recorder": {"start_episode": srv.StartEpisode, "stop_episode": srv.StopEpisode},
    "policy": {"run_skill": srv.RunSkill},
    "skill_manager": {"list_skills": srv.ListSkills, "teach_skill": srv.TeachSkill},
}
ACTIONS = {"run": action.Run, "teach": action.Teach}


class Client:
    def __init__(self, graph: Graph, node: Node) -> None:
        self.graph, self.node = graph, node
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self.services = {
            name: node.create_client(kind, name)
            for each in graph.processes
            for name, kind in SERVICES[each].items()
        }
        self._actions = {name: ActionClient(node, kind, name) for name, kind in ACTIONS.items()}

    def spin_until(self, condition: Callable[[], Any], timeout: float = float("inf")) -> bool:
        """False if `timeout` seconds pass first. Raises if a node dies."""
        deadline = time.monotonic() + timeout
        while not condition():
            self.graph.check()
            if time.monotonic() > deadline:
                return False
            self._executor.spin_once(timeout_sec=0.05)
        return True

    def wait(self, future: Any) -> Any:
        self.spin_until(future.done)
        return future.result()

    def call(self, service: str, **fields: Any) -> Any:
        """The reply, whether it reports success or not."""
        client = self.services[service]
        return self.wait(client.call_async(client.srv_type.Request(**fields)))

    def require(self, service: str, **fields: Any) -> Any:
        reply = self.call(service, **fields)
        if not reply.success:
            raise PsplError(reply.message)
        return reply

    def start(self, name: str, on_feedback: Callable[[Any], None], /, **fields: Any) -> Any:
        """Send an action's goal, and return its handle."""
        client = self._actions[name]
        if not self.spin_until(client.server_is_ready, START_UP_SECONDS):
            raise PsplError(f"the action {name} is not available")
        return self.wait(
            client.send_goal_async(ACTIONS[name].Goal(**fields), lambda m: on_feedback(m.feedback))
        )


@contextmanager
def connected(config: GraphConfig, domain: int | None = None) -> Iterator[Client]:
    """Start the graph, and yield a client once every service answers."""
    with running(config, domain) as graph:
        stay_on_this_host()
        context = rclpy.Context()
        rclpy.init(
            args=[], context=context, domain_id=graph.domain, signal_handler_options=SignalHandlerOptions.NO
        )
        node = Node("client", namespace=graph.namespace, context=context, start_parameter_services=False)
        try:
            client = Client(graph, node)
            if not client.spin_until(
                lambda: all(service.service_is_ready() for service in client.services.values()),
                START_UP_SECONDS,
            ):
                raise PsplError(f"the nodes did not start within {START_UP_SECONDS:g} s")
            client.spin_until(lambda: False, 1.0)  # the nodes also have to discover each other
            yield client
        finally:
            node.destroy_node()
            rclpy.shutdown(context=context)
