# A strike-slip earthquake under a soft layer. Units are SI; x is east, y north and z up.
mesh:
  box: {x: [0, 20e3], y: [0, 20e3], z: [-10e3, 0]}
  elements: [20, 20, 10]
materials:
  - {z: [-1e3, 0], vp: 4000, vs: 2000, density: 2600}
  - {z: [-10e3, -1e3], vp: 6000, vs: 3464, density: 2700}
boundaries: {top: free, sides: absorbing, bottom: absorbing}
sources:
  - position: [8e3, 8e3, -2500]
    moment_tensor: {xy: 1e16}                # N m, magnitude 4.6
    time_function: {type: step, sigma: 0.25} # the moment rises smoothly around time zero
receivers:
  - {name: L, line: {start: [9e3, 9e3, 0], end: [17e3, 13e3, 0], count: 9}}
time: {end: 8}
output:
  quantities: [displacement, velocity]
  peak_motion: true
  snapshots:
    - {type: surface, interval: 0.25}        # halfspace.surface.vtkhdf, for ParaView
