# Hand targets in the robot's base frame. Target k is due at header.stamp + (k + 1) * period.
std_msgs/Header header
# From motion/engage. A chunk with any other lease is ignored.
uint64 lease
float64 period
geometry_msgs/Pose[] poses
bool[] gripper_closed
