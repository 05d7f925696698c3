# Current is measured on the battery's side of each bridge.
description: Clearpath Jackal
types:
  /platform/motors/feedback: clearpath_platform_msgs/Feedback | jackal_msgs/Feedback
  /platform/motors/cmd_drive: clearpath_platform_msgs/Drive | jackal_msgs/Drive
subsystems:
  left:
    current: /platform/motors/feedback.drivers[0].current
    velocity: /platform/motors/feedback.drivers[0].measured_velocity
    command: /platform/motors/cmd_drive.drivers[0]
    side: left
  right:
    current: /platform/motors/feedback.drivers[1].current
    velocity: /platform/motors/feedback.drivers[1].measured_velocity
    command: /platform/motors/cmd_drive.drivers[1]
    side: right
