"""Where a camera is, from views of a ChArUco board. See calibration/README.md."""
