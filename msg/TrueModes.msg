# What the simulated wheels are really doing. Topic: true_modes.

std_msgs/Header header  # The same stamp as the sample on joint_states
string[] subsystems     # The wheels' joints
uint8[] kinds           # ModeEstimates.KIND_* of each
bool soft_ground        # The ground loads all wheels
