# The driver fills /drive_state's effort from the wrong part of the controller's reply, so current
# comes from /status, every 3 s, in the order of the standard wiring. The right wheels are mirrored.
description: JPL Open Source Rover
types:
  /status: osr_interfaces/Status
  /drive_state: sensor_msgs/JointState
  /cmd_drive: osr_interfaces/CommandDrive
subsystems:
  drive_left_front:
    current: /status.current[0]
    velocity: /drive_state.velocity[drive_left_front]
    command: /cmd_drive.left_front_vel
    side: left
  drive_left_middle:
    current: /status.current[1]
    velocity: /drive_state.velocity[drive_left_middle]
    command: /cmd_drive.left_middle_vel
    side: left
  drive_left_back:
    current: /status.current[3]
    velocity: /drive_state.velocity[drive_left_back]
    command: /cmd_drive.left_back_vel
    side: left
  drive_right_front:
    current: /status.current[4]
    velocity: /drive_state.velocity[drive_right_front]
    command: /cmd_drive.right_front_vel
    side: right
    scales: {velocity: -1, command: -1}
  drive_right_middle:
    current: /status.current[5]
    velocity: /drive_state.velocity[drive_right_middle]
    command: /cmd_drive.right_middle_vel
    side: right
    scales: {velocity: -1, command: -1}
  drive_right_back:
    current: /status.current[2]
    velocity: /drive_state.velocity[drive_right_back]
    command: /cmd_drive.right_back_vel
    side: right
    scales: {velocity: -1, command: -1}
