# One motor drives both wheels of a side. Its current has no sign, and comes at 1 to 4 Hz.
description: Clearpath Husky A200
types:
  /platform/mcu/status/power: clearpath_platform_msgs/Power
  /platform/joint_states: sensor_msgs/JointState
# Other Clearpath rovers keep other currents in this array, and more or fewer of them.
lengths:
  /platform/mcu/status/power.measured_currents: 3
subsystems:
  left:
    current: /platform/mcu/status/power.measured_currents[1]
    velocity: /platform/joint_states.velocity[front_left_wheel_joint]
    side: left
  right:
    current: /platform/mcu/status/power.measured_currents[2]
    velocity: /platform/joint_states.velocity[front_right_wheel_joint]
    side: right
