# Included by each interface package's project(): makes the ROS wheels usable as a ROS installation.
list(GET CMAKE_PREFIX_PATH 0 _ros_prefix)
set(ENV{AMENT_PREFIX_PATH} "${_ros_prefix}")

# The wheels' targets name include folders of the machine that built them, and CMake refuses missing ones.
function(_drop_foreign_include_dirs)
  get_directory_property(targets IMPORTED_TARGETS)
  foreach(target ${targets})
    get_target_property(dirs ${target} INTERFACE_INCLUDE_DIRECTORIES)
    if(dirs)
      list(FILTER dirs EXCLUDE REGEX "^/opt/python/")
      set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${dirs}")
    endif()
  endforeach()
endfunction()
cmake_language(DEFER CALL _drop_foreign_include_dirs)
