# The model in force. Topic: hybrid_model (reliable, transient local).

std_msgs/Header header  # When it was published
string id               # Differs whenever the text does
string previous_id      # The model that it replaces; empty for the first
string reason           # Why it was published, for people
bool provisional        # It has seen little driving, so estimates have STATUS_LEARNING
string yaml             # The text of model.yaml; empty withdraws the model

# Slow wear: each wheel's recent load over that of its kept baseline. 1 is no drift.
# Empty while the model is provisional. /diagnostics has the values between models.
string[] subsystems
float32[] drifts
