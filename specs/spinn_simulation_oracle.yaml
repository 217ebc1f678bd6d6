# The oracles of the SPINN simulation: a network and an additive model that are given the six true
# columns of the same draws, and no others.
#
#   sparsinv sweep spinn_simulation_oracle
data: {kind: synthetic, generator: spinn_simulation, columns: 6, test_rows: 2000}
model: {kind: elastic_net, hidden: [10], activation: tanh, l1: 0}
baselines: [additive]
sweep:
  data.rows: [125, 500, 1000, 2000, 8000]
  seed: [0, 1, 2]
