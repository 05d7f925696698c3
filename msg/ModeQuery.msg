# A question for the operator: which mode was this subsystem in, over this stretch?

string id                      # For AnswerQuery
string subsystem
builtin_interfaces/Time start  # Inclusive, on the clock of the samples' stamps
builtin_interfaces/Time end    # Inclusive
string description             # What was measured there, for people
string[] candidates            # Mode names, the most probable first
float32[] probabilities        # Of each candidate, 0 to 1
float32 value                  # The expected worth of an answer; compare it between queries only
