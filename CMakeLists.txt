cmake_minimum_required(VERSION 3.20)
project(hybrid_model_learning)

# The environment of scripts/install_dependencies needs no activating. The glob is checked at every
# build, so it is also found when it is made after the first.
file(GLOB environment_python CONFIGURE_DEPENDS .venv-rover/bin/python3)
if(environment_python AND NOT Python3_EXECUTABLE)
  set(Python3_EXECUTABLE "${environment_python}")
endif()

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(action_msgs REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB interfaces CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  msg/*.msg srv/*.srv action/*.action)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces}
  DEPENDENCIES action_msgs builtin_interfaces std_msgs)

# CMake refuses to export a folder of the source tree, such as numpy's headers in a .venv here.
set(bindings ${PROJECT_NAME}__rosidl_generator_py)
get_target_property(includes ${bindings} INTERFACE_INCLUDE_DIRECTORIES)
if(includes)
  set_property(TARGET ${bindings} PROPERTY
    INTERFACE_INCLUDE_DIRECTORIES "$<BUILD_INTERFACE:${includes}>")
endif()

# The generator has claimed this name with ament_python_install_package, so the library joins it.
install(DIRECTORY ${PROJECT_NAME}/ DESTINATION "${PYTHON_INSTALL_DIR}/${PROJECT_NAME}"
  PATTERN "__pycache__" EXCLUDE PATTERN "ModeEstimates.msg" EXCLUDE)
# In the source that file is a link, which would lead nowhere once installed.
install(FILES msg/ModeEstimates.msg DESTINATION "${PYTHON_INSTALL_DIR}/${PROJECT_NAME}/results")
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME})

# Each executable names the interpreter of this build, and so finds its libraries.
function(install_executable name template)
  set(script "${CMAKE_CURRENT_BINARY_DIR}/executables/${name}")
  configure_file(scripts/${template} "${script}" @ONLY FILE_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  foreach(folder lib/${PROJECT_NAME} ${ARGN})
    install(PROGRAMS "${script}" DESTINATION ${folder})
  endforeach()
endfunction()

foreach(node mode_estimator model_learner operator_console rover_simulator)
  install_executable(${node} node.in)
endforeach()
install_executable(hml hml.in bin)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
