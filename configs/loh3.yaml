# SCEC LOH.3: the model of LOH.1 with a constant Q, and a briefer source (Day and others, 2003). It is meant for a GPU.
# Units are SI. The benchmark's z points down and this one up, so the vertical trace has the opposite sign.
mesh:
  box: {x: [-500, 6500], y: [-500, 8500], z: [-2400, 0]} # the absorbing layer is added around it
  elements: [35, 45, 12]                                 # cubes of 200 m, so the interface lies between elements
materials:
  - {z: [-1e3, 0], vp: 4000, vs: 2000, density: 2600, qp: 120, qs: 40}
  - {z: [-2400, -1e3], vp: 6000, vs: 3464, density: 2700, qp: 155.9, qs: 69.3}
attenuation: {reference_frequency: 2.5} # where the speeds hold
sources:
  - position: [0, 0, -2e3]
    moment_tensor: {xy: 1e18}
    time_function: {type: step, sigma: 0.05, delay: 0.3}
receivers:
  - {name: R, line: {start: [600, 800, 0], end: [6e3, 8e3, 0], count: 10}} # R0010 is the benchmark's receiver 10
time: {end: 9}
output:
  quantities: [velocity]
