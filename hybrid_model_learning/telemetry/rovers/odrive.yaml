# Speeds are turns a second, scaled here to rad/s. Each axis's namespace is one motor.
description: ODrive motor controllers
types:
  /controller_status: odrive_can/ControllerStatus
  /control_message: odrive_can/ControlMessage
subsystems:
  motor:
    current: /controller_status.iq_measured
    velocity: /controller_status.vel_estimate
    command: /control_message.input_vel
    scales: {velocity: 6.283185307179586, command: 6.283185307179586}
