# The demo on ROS 2 Jazzy, on the CPU. Build from the repository root; see docs/install.md.
FROM ros:jazzy-ros-base

RUN apt-get update \
    && apt-get install --yes --no-install-recommends libosmesa6 python3-venv ros-jazzy-control-msgs \
    && rm -rf /var/lib/apt/lists/*

# The environment sees the system's packages, for those that rclpy and colcon need.
RUN python3 -m venv --system-site-packages /opt/venv
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1

WORKDIR /opt/pspl
COPY constraints.txt ./
# PyPI's torch runs on the CPU but carries CUDA; the address of PyTorch's CPU index makes a smaller image.
ARG TORCH_INDEX_URL=
RUN if [ -n "$TORCH_INDEX_URL" ]; then \
        pip install --constraint constraints.txt --no-deps --index-url "$TORCH_INDEX_URL" torch torchvision; \
    fi \
    && pip install --constraint constraints.txt torch torchvision

COPY LICENSE README.md pyproject.toml ./
COPY src src
RUN pip install --constraint constraints.txt .

# The image has no franka_ros2, so our declaration of the gripper's actions stands in for franka_msgs.
COPY ros2_ws ros2_ws
RUN . /opt/ros/jazzy/setup.sh \
    && cd ros2_ws \
    && python -m colcon build --base-paths src bundle/franka_msgs --cmake-args -DBUILD_TESTING=OFF \
    && rm -rf build log

WORKDIR /data
ENTRYPOINT ["/bin/bash", "-c", "source /opt/pspl/ros2_ws/install/setup.bash && exec \"$@\"", "--"]
CMD ["pspl", "demo"]
