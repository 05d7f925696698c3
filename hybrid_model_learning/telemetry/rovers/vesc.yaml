# Speeds are electrical RPM. Each controller's namespace is one motor.
description: VESC motor controllers
types:
  /sensors/core: vesc_msgs/VescStateStamped
  /commands/motor/speed: std_msgs/Float64
subsystems:
  motor:
    current: /sensors/core.state.current_motor
    velocity: /sensors/core.state.speed
    command: /commands/motor/speed.data
