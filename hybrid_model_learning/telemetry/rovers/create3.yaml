# Current is in milliamperes, scaled here to amperes.
description: iRobot Create 3
types:
  /wheel_status: irobot_create_msgs/WheelStatus
  /wheel_vels: irobot_create_msgs/WheelVels
subsystems:
  left:
    current: /wheel_status.current_ma_left
    velocity: /wheel_vels.velocity_left
    side: left
    scales: {current: 0.001}
  right:
    current: /wheel_status.current_ma_right
    velocity: /wheel_vels.velocity_right
    side: right
    scales: {current: 0.001}
