# The open questions. Each message replaces the last. Topic: mode_queries (transient local).

std_msgs/Header header  # When they were chosen
string model_id         # HybridModel.id of the model that is in doubt
ModeQuery[] queries     # Examples of unnamed modes, faults first; then the most valuable
