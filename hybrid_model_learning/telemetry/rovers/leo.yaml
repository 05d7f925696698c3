# Torque in N m stands for current.
description: Leo Rover
types:
  /firmware/wheel_states: leo_msgs/WheelStates
subsystems:
  front_left:
    current: /firmware/wheel_states.torque[0]
    velocity: /firmware/wheel_states.velocity[0]
    side: left
  rear_left:
    current: /firmware/wheel_states.torque[1]
    velocity: /firmware/wheel_states.velocity[1]
    side: left
  front_right:
    current: /firmware/wheel_states.torque[2]
    velocity: /firmware/wheel_states.velocity[2]
    side: right
  rear_right:
    current: /firmware/wheel_states.torque[3]
    velocity: /firmware/wheel_states.velocity[3]
    side: right
