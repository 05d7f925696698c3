<?xml version="1.0"?>
<!-- Learns each wheel's modes from joint_states, and publishes them live. -->
<launch>
  <arg name="namespace" default="" description="The nodes' namespace"/>
  <arg name="params_file" default="$(find-pkg-share hybrid_model_learning)/config/onboard.yaml"
       description="Parameters of both nodes; the arguments below take precedence where given"/>
  <arg name="joint_states" default="joint_states" description="The wheels' JointState topic"/>
  <arg name="state_dir" default=""
       description="A folder for the state, or temporary; by default, one per namespace"/>
  <arg name="model" default="" description="A commissioned model.yaml to start from"/>
  <arg name="learning" default="" description="on (the default), shadow or off"/>
  <arg name="events_file" default="" description="A new file of the modes found, for hml score"/>
  <arg name="use_sim_time" default="false" description="Follow /clock"/>

  <!-- An empty argument goes to a parameter that the nodes ignore, so that params_file holds.
       The underscores are there because launch finds nothing equal to ''. -->
  <let name="state_dir_as" value="$(if $(equals '_$(var state_dir)' _) unset state_dir)"/>
  <let name="model_as" value="$(if $(equals '_$(var model)' _) unset model)"/>
  <let name="learning_as" value="$(if $(equals '_$(var learning)' _) unset learning)"/>
  <let name="events_as" value="$(if $(equals '_$(var events_file)' _) unset events_file)"/>

  <node pkg="hybrid_model_learning" exec="mode_estimator" name="mode_estimator"
        namespace="$(var namespace)" output="screen" respawn="true" respawn_delay="2">
    <param from="$(var params_file)"/>
    <param name="$(var state_dir_as)" value="$(var state_dir)" type="str"/>
    <param name="$(var model_as)" value="$(var model)" type="str"/>
    <param name="$(var learning_as)" value="$(var learning)" type="str"/>
    <param name="$(var events_as)" value="$(var events_file)" type="str"/>
    <param name="use_sim_time" value="$(var use_sim_time)"/>
    <remap from="joint_states" to="$(var joint_states)"/>
  </node>
  <node pkg="hybrid_model_learning" exec="model_learner" name="model_learner"
        namespace="$(var namespace)" output="screen" respawn="true" respawn_delay="2">
    <param from="$(var params_file)"/>
    <param name="$(var state_dir_as)" value="$(var state_dir)" type="str"/>
    <param name="$(var model_as)" value="$(var model)" type="str"/>
    <param name="$(var learning_as)" value="$(var learning)" type="str"/>
    <param name="use_sim_time" value="$(var use_sim_time)"/>
    <remap from="joint_states" to="$(var joint_states)"/>
  </node>
</launch>
