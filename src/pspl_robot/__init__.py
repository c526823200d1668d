"""The cell, its kinematics and the one path by which the arm is commanded. No torch."""
