"""Headless rendering of the twin's cameras, with seeded sensor noise."""

import atexit
import functools
import importlib
import importlib.util
import os

import cv2
import mujoco
import numpy as np

from pspl_data.poses import Array
from pspl_robot.cell import Cell

NOISE = 2.0
"""Standard deviation of each pixel, in grey levels."""


@functools.cache
def _gl_context() -> object:
    # Torch imports triton lazily, and that crashes once OSMesa's own LLVM is loaded.
    if importlib.util.find_spec("triton"):
        importlib.import_module("triton")
    os.environ["PYOPENGL_PLATFORM"] = "osmesa"
    os.environ.setdefault("LP_NUM_THREADS", "0")
    context = importlib.import_module("mujoco.osmesa").GLContext(16, 16)
    context.make_current()
    atexit.register(context.free)  # while PyOpenGL is still loaded
    return context


class Cameras:
    def __init__(self, model: mujoco.MjModel, cell: Cell) -> None:
        _gl_context()
        self._model = model
        self._sizes = {
            role: (c.calibration.height, c.calibration.width)
            for role, c in cell.cameras.items()
            if c.calibration
        }
        self._scene = mujoco.MjvScene(model, maxgeom=200)
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        self._options, self._camera = mujoco.MjvOption(), mujoco.MjvCamera()
        self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        # Drawing every frame's noise afresh would cost more than rendering it.
        values = 6 * max(height * width for height, width in self._sizes.values())
        self._noise = np.random.default_rng(0).normal(0, NOISE, values).round().astype(np.int8)

    def render(self, data: mujoco.MjData, rng: np.random.Generator) -> dict[str, Array]:
        """One RGB frame for each camera role."""
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        frames = {}
        for role, (height, width) in self._sizes.items():
            self._camera.fixedcamid = self._model.camera(role).id
            everything = mujoco.mjtCatBit.mjCAT_ALL
            mujoco.mjv_updateScene(
                self._model, data, self._options, None, self._camera, everything, self._scene
            )
            viewport, frame = mujoco.MjrRect(0, 0, width, height), np.empty((height, width, 3), np.uint8)
            mujoco.mjr_render(viewport, self._scene, self._context)
            mujoco.mjr_readPixels(frame, None, viewport, self._context)
            start = rng.integers(len(self._noise) - frame.size)
            noise = self._noise[start : start + frame.size].reshape(frame.shape)
            frames[role] = cv2.add(cv2.flip(frame, 0), noise, dtype=cv2.CV_8U)
        return frames
