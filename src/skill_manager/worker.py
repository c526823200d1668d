"""Teaching in a process of its own, so that it can be cancelled and cannot stall a node."""

import dataclasses
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from pspl_data.errors import PsplError
from skill_manager.library import Library
from skill_manager.requests import Lesson, Progress
from skill_manager.skill import Skill


class Worker:
    """Starts at once. It only stores objects: publishing the skill is up to the caller."""

    def __init__(self, library: Library, lesson: Lesson, device: str) -> None:
        self.progress = Progress("starting", 0, 0)
        self._last: dict[str, Any] = {}
        job = {"library": library.folder, "lesson": dataclasses.asdict(lesson), "device": device}
        command = [sys.executable, "-m", __name__, json.dumps(job, default=str)]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def done(self) -> bool:
        return not self._reader.is_alive()

    def cancel(self) -> None:
        self._process.kill()
        self._reader.join()

    def result(self) -> Skill:
        if "skill" in self._last:
            return Skill.model_validate(self._last["skill"])
        raise PsplError(
            self._last.get("error", f"the teaching process died with status {self._process.returncode}")
        )

    def _read(self) -> None:
        with self._process as process:
            for line in process.stdout or ():
                self._last = json.loads(line)
                if "progress" in self._last:
                    self.progress = Progress(**self._last["progress"])


def _work(job: dict[str, Any]) -> None:
    os.nice(10)  # the nodes that keep the arm under control come first
    pipe = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints must stay out of the pipe

    def send(**message: Any) -> None:
        print(json.dumps(message), file=pipe)

    from pspl_policy.device import choose_device
    from skill_manager.teaching import teach

    lesson = Lesson(**job["lesson"] | {"data": tuple(map(Path, job["lesson"]["data"]))})
    try:
        library, device = Library(Path(job["library"])), choose_device(job["device"])
        send(
            skill=teach(library, lesson, device, lambda p: send(progress=dataclasses.asdict(p))).model_dump()
        )
    except BrokenPipeError:
        os._exit(1)  # the skill manager is gone
    except (PsplError, OSError) as error:
        send(error=str(error))


if __name__ == "__main__":
    _work(json.loads(sys.argv[1]))
