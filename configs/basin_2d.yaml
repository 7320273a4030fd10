# Waves trapped in a sedimentary basin, on curved elements. Vectors in 2-D are (x, z).
mesh: {file: ../meshes/basin_2d.msh}
materials:
  - {region: sediment, vp: 2000, vs: 1000, density: 2000}
  - {region: rock, vp: 5000, vs: 2900, density: 2600}
sources:
  - position: [3e3, -2500]
    moment_tensor: {xz: 1e12}                # N m per metre along y
    time_function: {type: ricker, frequency: 1}
receivers:
  - {name: L, line: {start: [1e3, 0], end: [11e3, 0], count: 41}}
time: {end: 12}
output:
  quantities: [velocity]
  interval: 0.02
  energy_interval: 0.05                      # it falls as waves leave through the sides and bottom
  snapshots:
    - {type: volume, interval: 0.2}
