# Parameters of mode_estimator and model_learner. None is needed: these are the defaults.
# Copy this file, and give the copy to a launch file as params_file:=FILE.
# A launch argument that is given takes precedence over this file.
/**:
  ros__parameters:
    # False leaves the nodes unconfigured, for a lifecycle manager to start.
    autostart: true

    # Where the model and the answers are kept. Empty is a folder per namespace, and "temporary"
    # is one that is gone at exit.
    state_dir: ""

    # A commissioned model.yaml to start from.
    model: ""

    # "on", "off", or "shadow" to learn without changing the model in force.
    learning: "on"
