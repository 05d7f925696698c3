# Current is RMS, so it has no sign. These are the Husky A300's joints; a bag's own replace them.
description: Clearpath rovers with Lynx motor controllers
types:
  /platform/motors/feedback: clearpath_motor_msgs/LynxMultiFeedback
  /platform/motors/cmd: sensor_msgs/JointState
subsystems:
  front_left_wheel_joint:
    current: /platform/motors/feedback.drivers[front_left_wheel_joint].current
    velocity: /platform/motors/feedback.drivers[front_left_wheel_joint].velocity
    command: /platform/motors/cmd.velocity[front_left_wheel_joint]
    side: left
  rear_left_wheel_joint:
    current: /platform/motors/feedback.drivers[rear_left_wheel_joint].current
    velocity: /platform/motors/feedback.drivers[rear_left_wheel_joint].velocity
    command: /platform/motors/cmd.velocity[rear_left_wheel_joint]
    side: left
  front_right_wheel_joint:
    current: /platform/motors/feedback.drivers[front_right_wheel_joint].current
    velocity: /platform/motors/feedback.drivers[front_right_wheel_joint].velocity
    command: /platform/motors/cmd.velocity[front_right_wheel_joint]
    side: right
  rear_right_wheel_joint:
    current: /platform/motors/feedback.drivers[rear_right_wheel_joint].current
    velocity: /platform/motors/feedback.drivers[rear_right_wheel_joint].velocity
    command: /platform/motors/cmd.velocity[rear_right_wheel_joint]
    side: right
