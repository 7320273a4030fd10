mesh: {extent: {x: [0, 20e3]}, bottom: -10e3, frequency: 1, points_per_wavelength: 5}
materials: [{vp: 6000, vs: 3464, density: 2700}]
sources: [{position: [5200, -5300], moment_tensor: {xz: 1e14, xx: 5e13}, time_function: {type: step, sigma: 0.05}}]
receivers: [{name: L, line: {start: [0, 0], end: [20e3, 0], count: 5}}]
time: {end: 10}
output: {quantities: [velocity, acceleration], low_pass: 1, peak_motion: true}
