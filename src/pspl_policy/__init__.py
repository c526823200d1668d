"""The prompt-routed diffusion policy and its training. No ROS, no simulator."""
