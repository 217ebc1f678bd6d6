# Feng and Simon 2017: six of 1,000 uniform columns matter. `signal_mse` is the error against the
# noiseless function; `relevant_weight` and `irrelevant_weight` show where the first layer's weight goes.
#
#   sparsinv train spinn_simulation
#   sparsinv sweep spinn_simulation
data: {kind: synthetic, generator: spinn_simulation, test_rows: 2000}
model: {kind: spinn}
baselines: [lasso, additive]
sweep:
  data.rows: [125, 500, 1000, 2000, 8000]
  seed: [0, 1, 2]
