"""`pspl demo`."""

import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pspl_cli.command import Command, Device, require_ros, table
from pspl_data.errors import PsplError
from skill_manager.requests import TEACHING_STEPS, check_schedule


@dataclass(frozen=True, kw_only=True)
class Demo(Command):
    """Teach the twin to stack over ROS 2, and show that its old skills are unchanged."""

    out: Path = Path("pspl-demo")
    """Each run gets a folder in here, with its library, episodes and GIF."""
    steps: int = TEACHING_STEPS
    """Optimiser steps for teaching."""
    device: Device = "auto"
    """auto takes a GPU if there is one."""

    def run(self) -> None:
        start = time.monotonic()
        check_schedule(self.steps, 0)
        require_ros()
        from pspl_cli.demo_story import tell

        folder = self.out / f"{datetime.now():%Y%m%d-%H%M%S}"
        result = tell(folder, self.steps, self.device)
        result["seconds"] = round(time.monotonic() - start)
        rows = [
            {
                "skill": row["name"],
                "before": f"{row['before']:.0%}",
                "after": f"{row['after']:.0%}",
                "rollouts": row["episodes"],
                "actions": "bit-identical"
                if row["unchanged"]
                else "new"
                if row["name"] == "stack"
                else "CHANGED",
            }
            for row in result["skills"]
        ]
        runs = result["stack_through_ros"]
        self.show(
            result,
            table(rows),
            f"stack was taught in {result['teaching_seconds']:.0f} s, and succeeded in {sum(runs)} of "
            f"{len(runs)} runs through ROS.",
            f"The table's rollouts ran in-process. The whole demo took {result['seconds']} s.",
            f"Before and after: {result['gif']}",
        )
        if not result["old_skills_unchanged"]:
            raise PsplError("teaching changed an old skill's actions")
        if not any(runs):
            raise PsplError("stack failed every run through ROS")
