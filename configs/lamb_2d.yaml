# Lamb's problem: a vertical line force on a half-space, which sends out a strong Rayleigh wave.
mesh:
  box: {x: [0, 4000], z: [-2000, 0]}
  elements: [80, 40]
materials:
  - {vp: 3200, vs: 1847.5, density: 2200}
sources:
  - position: [1500, 0]
    force: [0, -1e6]                         # N per metre along y, downwards
    time_function: {type: ricker, frequency: 10}
receivers:
  - {name: NEAR, position: [2200, 0]}
  - {name: FAR, position: [2700, 0]}
time: {end: 1}
