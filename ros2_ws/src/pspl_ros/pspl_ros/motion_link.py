"""A source's hold on the arm: engage, send chunks, release."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pspl_interfaces.msg import ActionChunk, MotionStatus
from pspl_interfaces.srv import Engage, Release

from pspl_data.actions import Chunk
from pspl_ros import convert, topics
from pspl_ros.node import PsplNode

MAX_STATUS_AGE = 0.5


class MotionLink:
    def __init__(self, node: PsplNode) -> None:
        self.status = MotionStatus()
        self._node, self._lease = node, 0
        self._chunks = node.create_publisher(ActionChunk, topics.CHUNKS, topics.RELIABLE)
        self._engage = node.create_client(Engage, topics.ENGAGE, callback_group=node.waiting)
        self._release = node.create_client(Release, topics.RELEASE, callback_group=node.waiting)
        node.create_subscription(MotionStatus, topics.STATUS, self._on_status, topics.LATEST)

    @asynccontextmanager
    async def holding(self, source: str, asked_at: float) -> AsyncIterator[None]:
        """Hold the arm, unless stop has been called since the user's request came at `asked_at`."""
        await self._node.require(self._fault)
        request = Engage.Request(source=source, request_age=self._node.now() - asked_at)
        lease = self._lease = (await self._node.call(self._engage, request)).lease
        try:
            yield
        finally:
            if not self._silent():
                await self._node.call(self._release, Release.Request(lease=lease))

    def send(self, chunk: Chunk) -> None:
        self._chunks.publish(convert.chunk_message(chunk, self._lease))

    def lost(self) -> str:
        """Why the arm is no longer this source's; empty while it is."""
        if self._silent():
            return "the motion node has gone silent"
        ended = self.status.lease > self._lease or (
            self.status.lease == self._lease and not self.status.source
        )
        return self.status.reason if ended else ""

    def _fault(self) -> str:
        connected = self._engage.service_is_ready() and self._chunks.get_subscription_count()
        return "" if connected and not self._silent() else "the motion node is not running"

    def _silent(self) -> bool:
        return self._node.now() - convert.seconds(self.status.header.stamp) > MAX_STATUS_AGE

    def _on_status(self, message: MotionStatus) -> None:
        self.status = message
