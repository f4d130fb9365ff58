"""From pixels to the robot's millimetres."""
