# One wheel's debounced fault.

string subsystem               # The wheel
uint8 kind                     # ModeEstimates.KIND_*
string mode                    # The mode's name
builtin_interfaces/Time since  # The stamp of the fault's first sample
float32 load_ratio             # Load over the nominal load when last seen; NaN where undefined
bool held                      # Not seen now, but the wheel has not yet rolled well again
