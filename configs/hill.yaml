# An explosion under an 800 m hill, on a mesh from a file.
mesh: {file: ../meshes/hill.msh}
materials:                                   # by the mesh's volume groups
  - {region: cover, vp: 4000, vs: 2300, density: 2400}
  - {region: rock, vp: 6000, vs: 3464, density: 2700}
sources:
  - position: [4e3, 6e3, -2500]
    moment_tensor: {xx: 1e15, yy: 1e15, zz: 1e15}
    time_function: {type: ricker, frequency: 0.7}
receivers:
  - {name: WEST, position: [1e3, 6e3, 0]}
  - {name: SUMMIT, position: [6e3, 6e3, 800]}
  - {name: EAST, position: [11e3, 6e3, 0]}
time: {end: 6}
output:
  quantities: [velocity]
  peak_motion: true
  snapshots:
    - {type: slice, y: 6e3, interval: 0.25}  # through the source and the summit
