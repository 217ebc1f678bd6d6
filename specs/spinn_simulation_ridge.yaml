# The ridge network of the SPINN simulation: the same draws and the same network, with no selection.
#
#   sparsinv sweep spinn_simulation_ridge
data: {kind: synthetic, generator: spinn_simulation, test_rows: 2000}
model: {kind: elastic_net, hidden: [10], activation: tanh, l1: 0}
baselines: []
sweep:
  data.rows: [125, 500, 1000, 2000, 8000]
  seed: [0, 1, 2]
