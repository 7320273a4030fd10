# A magnitude 6.2 rupture that runs east, towards a sedimentary basin among hills. The data are synthetic.
mesh:
  extent: {longitude: [22.0, 22.42], latitude: [39.48, 39.72]}
  top: data/basin_terrain.tif
  bottom: -12e3
  frequency: 0.5
materials:
  - model: {file: data/basin_crust.nc, depth_from: surface} # vp, vs, density, Qp and Qs
attenuation: {reference_frequency: 0.5}
sources:
  - {file: data/basin_rupture.srf, low_pass: 0.5}           # the slip is sharper than the mesh resolves
receivers:
  - {file: data/basin_stations.csv}
time: {end: 30}
output: {quantities: [velocity], interval: 0.1, peak_motion: true}
