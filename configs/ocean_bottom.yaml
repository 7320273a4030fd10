# A shot in the sea, recorded on a sloping sea floor. Vectors in 2-D are (x, z). The data are synthetic.
mesh:
  extent: {x: [0, 10e3]}
  frequency: 12
  curved: true
  layers:
    - {name: water, bottom: data/bathymetry.txt}
    - {name: sediment, bottom: {thickness: 400}}
    - {name: rock, bottom: -3500}
materials:
  - {region: water, vp: 1500, vs: 0, density: 1025}
  - {region: sediment, vp: 2000, vs: 600, density: 1900, qp: 100, qs: 40}
  - {region: rock, vp: {value: 3600, gradient: [0, -0.6]}, vs: {value: 2000, gradient: [0, -0.35]}, density: 2500}
attenuation: {reference_frequency: 5}
sources:
  - {position: [1000], depth: 15, pressure: 2e5, time_function: {type: ricker, frequency: 5}}
receivers: # geophones, hydrophones and a fibre, all on the sea floor
  - {name: G, line: {start: [500], end: [9500], count: 181}, depth: 0, depth_from: ground, side: solid}
  - {name: H, line: {start: [500], end: [9500], count: 181}, depth: 0, depth_from: ground, side: fluid}
  - {name: F, fibre: {path: [[500], [9500]], spacing: 20, gauge_length: 20}, depth: 0, depth_from: ground}
time: {end: 7}
output: {quantities: [velocity, pressure], interval: 0.008}
