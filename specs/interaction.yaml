# x₁x₂ + sin(x₃ + x₄) among 200 normal columns. x₁ and x₂ have no marginal effect, so a lasso or a screen
# misses them. `majority_support_recall` counts the features that most members select.
#
#   sparsinv train interaction
data: {kind: synthetic, generator: interaction, test_rows: 2000}
model: {kind: easier_net}
baselines: [lasso, boosting]
sweep:
  seed: [0, 1, 2, 3, 4]
