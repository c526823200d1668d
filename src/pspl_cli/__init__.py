"""The `pspl` command. Each subcommand imports torch, MuJoCo or ROS only when it needs them."""
