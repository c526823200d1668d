"""How the motion node asks the Franka hand to open and close."""

from pspl_robot.robots import MAX_WIDTH

SPEED = 0.1
"""Of the width, in m/s."""

OUTER_TOLERANCE = MAX_WIDTH
"""A grasp aims at width 0 and succeeds at any width, since the object's size is unknown."""
