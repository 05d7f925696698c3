# Parameters of mode_estimator and model_learner. None is needed: these are the defaults.
# Copy this file, and give the copy to a launch file as params_file:=FILE.
# `state_dir`, `model` and `learning` are launch arguments, which take precedence over this file.
/**:
  ros__parameters:
    # False leaves the nodes unconfigured, for a lifecycle manager to start.
    autostart: true
