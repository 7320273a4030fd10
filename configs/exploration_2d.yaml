# A land shot over faulted beds and a salt dome. Vectors in 2-D are (x, z). The data are synthetic.
mesh:
  extent: {x: [0, 4000]}
  bottom: -2000
  frequency: 35
materials:
  - model:
      file: data/salt_section.npz # the arrays vp, vs and density
      axes: [z, x]
      extent: {x: [0, 4000], z: [0, -2000]}
    qp: 120
    qs: 60
attenuation: {reference_frequency: 14}
sources:
  - position: [2000, -10]
    moment_tensor: {xx: 1e9, zz: 1e9} # an explosion, in N m per metre along y
    time_function: {type: ricker, frequency: 14}
receivers:
  - {name: L, line: {start: [0, 0], end: [4000, 0], count: 401}}
  - {name: WELL, fibre: {path: [[2300, 0], [2300, -1900]], spacing: 5, gauge_length: 10}}
time: {end: 2}
output: {quantities: [velocity], interval: 0.004}
