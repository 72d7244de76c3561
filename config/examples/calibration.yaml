# Simulation-based calibration. The simulator's tau has the scale 5, so the fit with 3 is caught.
target: {name: hierarchy.py, tau_scale: [3, 5]}
samplers: nuts
replicates: 300
