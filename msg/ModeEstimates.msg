# Every subsystem's mode at one sample, from past samples only. Topic: mode_estimates.
# Element i of each array below belongs to subsystems[i]. The order changes only with the model.

# What a wheel is doing, for programs to act on. A mode keeps its kind when it is renamed.
uint8 KIND_NOMINAL=0    # Rolling as the rover's wheels usually do
uint8 KIND_IDLE=1       # Still and not driven, holding on a slope included
uint8 KIND_HIGH_LOAD=2  # More current for the same motion: sticking, soft ground
uint8 KIND_LOW_LOAD=3   # Less current: slipping, lifted
uint8 KIND_STALLED=4    # Driven hard, or commanded, and not turning
uint8 KIND_UNKNOWN=5    # Fits no mode, has no model or no usable data, or is not a wheel

uint8 STATUS_NO_MODEL=0  # Nothing has been learned or loaded yet
uint8 STATUS_LEARNING=1  # The model is provisional: it has seen little driving
uint8 STATUS_OK=2
uint8 STATUS_STALE=3     # The data has stopped or frozen

std_msgs/Header header   # The stamp of the sample described, not the time of sending
string model_id          # HybridModel.id of the model used; empty without one

string[] subsystems      # A wheel is named after its joint
uint8[] statuses         # STATUS_*
uint8[] kinds            # KIND_*
string[] modes           # The most probable mode's name, or "unknown"
float32[] probabilities  # Of that mode, 0 to 1
float32[] load_ratios    # Load over the nominal load for the same motion; NaN where undefined
float32[] times_in_mode  # Seconds since the mode began

# The names of all subsystems' modes, each once.
string[] mode_names
# Element i * len(mode_names) + j is the probability that subsystem i is in mode_names[j].
float32[] mode_probabilities

# Each subsystem's continuous state in the model's units, one row of equal length each.
# Shorter states are padded with NaN. Empty if no model has a state.
float32[] states
