"""Observations, actions and episodes. No torch, no ROS, no simulator."""
