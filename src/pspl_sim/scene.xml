<!-- The table and its objects. scene.py adds the arm, the hand, the socket's walls and the cameras. -->
<mujoco model="pspl twin">
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <statistic extent="1" center="0.5 0 0.2"/>
  <visual>
    <quality shadowsize="0" offsamples="0" numslices="10" numstacks="2" numquads="1"/>
    <headlight active="0"/>
    <map znear="0.01" zfar="5"/>
  </visual>
  <default>
    <geom solref="0.01 1" solimp="0.95 0.99 0.001" friction="0.5 0.005 0.0001" density="700"/>
    <default class="pad">
      <geom type="cylinder" size="0.035 0.0005" contype="0" conaffinity="0"/>
    </default>
    <default class="tray">
      <geom type="box" rgba="1 1 1 1"/>
    </default>
    <default class="cabinet">
      <geom type="box" rgba="0.35 0.2 0.1 1" conaffinity="0"/>
    </default>
    <default class="drawer">
      <geom type="box" rgba="0.85 0.7 0.45 1"/>
    </default>
  </default>
  <worldbody>
    <light directional="true" dir="-0.4 0.25 -1" diffuse="0.6 0.6 0.6" ambient="0.4 0.4 0.4"
           specular="0 0 0" castshadow="false"/>
    <geom name="table" type="plane" size="1.5 1.5 1.5" pos="0.5 0 0" rgba="0.52 0.5 0.47 1"/>
    <geom type="cylinder" size="0.08 0.05" pos="0 0 0.05" rgba="0.8 0.8 0.8 1" contype="0" conaffinity="0"/>

    <body name="red"><freejoint/><geom type="box" size="0.02 0.02 0.02" rgba="0.9 0.1 0.1 1"/></body>
    <body name="green"><freejoint/><geom type="box" size="0.02 0.02 0.02" rgba="0.1 0.75 0.15 1"/></body>
    <body name="blue"><freejoint/><geom type="box" size="0.02 0.02 0.02" rgba="0.1 0.25 0.95 1"/></body>
    <body name="peg"><freejoint/><geom type="cylinder" size="0.015 0.025" rgba="0.95 0.9 0.1 1"/></body>
    <body name="bar"><freejoint/><geom type="box" size="0.05 0.0125 0.015" rgba="1 0.5 0.05 1"/></body>

    <!-- Fixtures: placed when the scene is laid out, and immovable from then on. -->
    <body name="socket" mocap="true"/>
    <body name="black_pad" mocap="true"><geom class="pad" rgba="0.05 0.05 0.05 1"/></body>
    <body name="cyan_pad" mocap="true"><geom class="pad" rgba="0.2 0.9 0.9 1"/></body>
    <body name="tray" mocap="true">
      <geom class="tray" size="0.048 0.048 0.0005" contype="0" conaffinity="0"/>
      <geom class="tray" size="0.002 0.05 0.006" pos="0.048 0 0.006"/>
      <geom class="tray" size="0.002 0.05 0.006" pos="-0.048 0 0.006"/>
      <geom class="tray" size="0.05 0.002 0.006" pos="0 0.048 0.006"/>
      <geom class="tray" size="0.05 0.002 0.006" pos="0 -0.048 0.006"/>
    </body>
    <body name="cabinet" mocap="true">
      <geom class="cabinet" size="0.06 0.06 0.002" pos="0 0 0.048"/>
      <geom class="cabinet" size="0.06 0.002 0.024" pos="0 0.058 0.024"/>
      <geom class="cabinet" size="0.06 0.002 0.024" pos="0 -0.058 0.024"/>
      <geom class="cabinet" size="0.002 0.06 0.024" pos="0.058 0 0.024"/>
      <body name="drawer" pos="-0.085 0 0.028">
        <joint name="drawer" type="slide" axis="-1 0 0" range="0 0.1" damping="5" frictionloss="1"/>
        <geom name="handle" type="box" size="0.022 0.008 0.012" rgba="0.95 0.45 0.65 1"/>
        <geom class="drawer" size="0.002 0.054 0.019" pos="0.022 0 -0.003"/>
        <geom class="drawer" size="0.055 0.054 0.002" pos="0.079 0 -0.021"/>
        <geom class="drawer" size="0.055 0.002 0.015" pos="0.079 0.052 -0.006"/>
        <geom class="drawer" size="0.055 0.002 0.015" pos="0.079 -0.052 -0.006"/>
      </body>
    </body>
  </worldbody>
</mujoco>
