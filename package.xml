<?xml version="1.0"?>
<package format="3">
  <name>hybrid_model_learning</name>
  <version>0.1.0</version>
  <description>Learns a rover's wheel modes from current and velocity.</description>
  <maintainer email="maintainers@example.org">hybrid_model_learning maintainers</maintainer>
  <license>Apache-2.0</license>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
