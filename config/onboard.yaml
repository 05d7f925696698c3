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

    # Signals. By default they are the effort and velocity of the wheels on joint_states.
    # Give at most one of these four.
    command_topic: ""  # A JointState topic of commanded wheel speeds
    preset: ""         # create3, husky_a200, jackal, jpl_osr, leo, lynx, odrive or vesc
    config: ""         # A rover config file, as for `hml learn --config`
    # subsystems:
    #   left:
    #     current: motors/status.drivers[0].current
    #     velocity: joint_states.velocity[left_wheel_joint]
    #     side: left
    #     scales: {current: 0.001}

    # Seconds that a rolling wheel's channel may stay exactly the same. 0 is for ever, which
    # suits a simulator without noise.
    frozen_time: 2.0

    # The estimator. Times are seconds.
    fault_time: 0.6  # Of a clear fault until it is raised; a glaring one takes two thirds of it
    clear_time: 1.0  # Of nominal rolling until it is cleared
    stale_time: 1.0  # Of silence until estimates are stale, but ten samples at least
    events_file: ""  # A new file of the modes found, written at exit, for `hml score`

    # The learner.
    settling_time: 180.0  # Of driving until the baseline that defines nominal is fixed
    learn_period: 300.0   # Of driving between routine batch fits; 0 for none
    time_budget: 60.0     # That one fit may take
    memory_time: 600.0    # In a mode, over which online learning forgets
