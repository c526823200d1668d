cmake_minimum_required(VERSION 3.20)
project(franka_msgs)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/GraspEpsilon.msg action/Grasp.action action/Homing.action action/Move.action)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
