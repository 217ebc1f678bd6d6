# EASIER-net on the SPINN simulation, at n = p = 1,000.
#
#   sparsinv train spinn_simulation_easier
data: {kind: synthetic, generator: spinn_simulation, test_rows: 2000}
model: {kind: easier_net}
sweep:
  seed: [0, 1, 2, 3, 4]
