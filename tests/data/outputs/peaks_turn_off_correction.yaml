mesh: {box: {x: [0, 12000], z: [-1000, 0]}, elements: [120, 10]}
materials: [{vp: 3460, vs: 2000, density: 2400}]
sources:
  - {position: [500, -500], moment_tensor: {xz: 1e12}, time_function: {type: ricker, frequency: 6}}
  - {position: [600, -500], moment_tensor: {xz: 1e12}, time_function: {type: ricker, frequency: 6, delay: 2}}
receivers: [{name: L, line: {start: [3000, 0], end: [11000, 0], count: 3}}]
time: {end: 8.5}
solver: {allow_unresolved: true}
output: {quantities: [velocity, acceleration], peak_motion: true}
