<?xml version="1.0"?>
<!-- The onboard nodes on a bag. Only the named topics are played, and only inside the namespace,
     so that a recorded cmd_vel cannot drive a real rover. -->
<launch>
  <arg name="bag" description="The bag to play"/>
  <arg name="topic" default="/joint_states" description="The bag's topic with the wheels' data"/>
  <arg name="second_topic" default="$(var topic)" description="Another that the signals need"/>
  <arg name="third_topic" default="$(var topic)" description="Another that the signals need"/>
  <arg name="rate" default="1" description="Recorded seconds per real second"/>
  <arg name="delay" default="5" description="Seconds for the nodes to start before playing"/>

  <arg name="namespace" default="replay" description="The namespace, with no leading slash"/>
  <arg name="params_file" default="$(find-pkg-share hybrid_model_learning)/config/onboard.yaml"
       description="Parameters of both nodes"/>
  <arg name="state_dir" default="temporary" description="A folder for the state, or temporary"/>
  <arg name="model" default="" description="A model.yaml to start from"/>
  <arg name="learning" default="" description="on (the default), shadow or off"/>
  <arg name="events_file" default="" description="A new file of the modes found, for hml score"/>

  <let name="inside" value="/$(var namespace)"/>

  <group>
    <set_remap from="/clock" to="$(var inside)/clock"/>
    <set_remap from="/diagnostics" to="$(var inside)/diagnostics"/>
    <set_remap from="$(var topic)" to="$(var inside)$(var topic)"/>
    <set_remap from="$(var second_topic)" to="$(var inside)$(var second_topic)"/>
    <set_remap from="$(var third_topic)" to="$(var inside)$(var third_topic)"/>
    <include file="$(dirname)/onboard.launch.xml">
      <arg name="joint_states" value="$(var inside)$(var topic)"/>
      <arg name="use_sim_time" value="true"/>
    </include>
  </group>

  <executable output="screen" on_exit="shutdown"
    cmd="ros2 bag play $(var bag) --clock 20 --rate $(var rate) --delay $(var delay)
         --disable-keyboard-controls
         --topics $(var topic) $(var second_topic) $(var third_topic)
         --remap /clock:=$(var inside)/clock
                 $(var topic):=$(var inside)$(var topic)
                 $(var second_topic):=$(var inside)$(var second_topic)
                 $(var third_topic):=$(var inside)$(var third_topic)"/>
</launch>
