# What the motion node is executing, published on every control tick.
std_msgs/Header header
# "policy", "operator", or empty while nobody holds the arm.
string source
# Counts up with every engagement.
uint64 lease
# Why the last engagement ended.
string reason
# The executed action: the hand's target, after the limits.
geometry_msgs/Pose target
bool gripper_closed
