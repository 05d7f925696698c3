# What a navigation stack acts on. This is no safety function. Topic: wheel_faults.
# A fault stays until its wheel rolls well again or it is acknowledged: stopping does not clear it.

uint8 GROUND_NORMAL=0
uint8 GROUND_HIGH_LOAD=1  # Twice the nominal load on all wheels for 2 s: soft ground, a climb, cargo
uint8 GROUND_LOW_LOAD=2   # All wheels work less together: ice, a descent, a lifted rover

std_msgs/Header header  # The stamp of the newest sample
WheelFault[] faults     # Faults of single wheels; empty if there is none
uint8 ground            # GROUND_*: what all wheels share, and so is no wheel's fault
string[] unmonitored    # Wheels that cannot be judged now: no model, or no usable data
