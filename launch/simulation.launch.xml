<?xml version="1.0"?>
<!-- The onboard nodes on a simulated rover, apart from any real rover's topics and state. -->
<launch>
  <arg name="namespace" default="simulation" description="The namespace of every node and topic"/>
  <arg name="params_file" default="$(find-pkg-share hybrid_model_learning)/config/onboard.yaml"
       description="Parameters of all three nodes"/>
  <arg name="state_dir" default="temporary" description="A folder for the state, or temporary"/>
  <arg name="model" default="" description="A model.yaml to start from"/>
  <arg name="learning" default="" description="on (the default), shadow or off"/>
  <arg name="events_file" default="" description="A new file of the modes found, for hml score"/>

  <arg name="simulator" default="true" description="false to use a simulator of your own"/>
  <arg name="joint_states" default="joint_states" description="Its JointState topic"/>
  <arg name="use_sim_time" default="false" description="Follow its /clock"/>

  <arg name="rover" default="" description="A rover of hml simulate"/>
  <arg name="drive" default="" description="seeded (the default) or cmd_vel"/>
  <arg name="scenario" default="" description="By default mixed, or healthy with cmd_vel"/>
  <arg name="seed" default="" description="The random seed"/>
  <arg name="duration" default="" description="Seconds; by default 600, or no end with cmd_vel"/>
  <arg name="speed" default="" description="Simulated seconds per real second"/>
  <arg name="truth_file" default="" description="A new labels file for the true modes"/>

  <group>
    <!-- Absolute names would escape the namespace. A model from a bag names /joint_states. -->
    <set_remap from="/diagnostics" to="diagnostics"/>
    <set_remap from="/joint_states" to="$(var joint_states)"/>
    <include file="$(dirname)/onboard.launch.xml"/>
  </group>

  <node pkg="hybrid_model_learning" exec="rover_simulator" name="rover_simulator"
        namespace="$(var namespace)" output="screen" on_exit="shutdown" if="$(var simulator)">
    <!-- The estimator and the learner, so that neither misses the start. -->
    <param name="wait_for_subscribers" value="2"/>
    <param from="$(var params_file)"/>
    <!-- An empty argument goes to a parameter that the node ignores, so that params_file holds. -->
    <param name="$(if $(equals '_$(var rover)' _) unset rover)"
           value="$(var rover)" type="str"/>
    <param name="$(if $(equals '_$(var drive)' _) unset drive)"
           value="$(var drive)" type="str"/>
    <param name="$(if $(equals '_$(var scenario)' _) unset scenario)"
           value="$(var scenario)" type="str"/>
    <param name="$(if $(equals '_$(var seed)' _) unset seed)"
           value="$(var seed)" type="str"/>
    <param name="$(if $(equals '_$(var duration)' _) unset duration)"
           value="$(var duration)" type="str"/>
    <param name="$(if $(equals '_$(var speed)' _) unset speed)"
           value="$(var speed)" type="str"/>
    <param name="$(if $(equals '_$(var truth_file)' _) unset truth_file)"
           value="$(var truth_file)" type="str"/>
    <remap from="joint_states" to="$(var joint_states)"/>
  </node>
</launch>
