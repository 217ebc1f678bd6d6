# Mansouri et al. 2021, appendix A.1: a background of zeros, one weak invariant column, and one strong
# shortcut in each training row. The test rows have no shortcut.
#
#   sparsinv sweep shortcut_zeros
data: {kind: synthetic, generator: shortcut_zeros}
preprocess: {scale: none}
model:
  kind: elastic_net
  l1: 1e-4
  l2: 1e-4
  ilc: {threshold: 0.4, over: sample}
sweep:
  model.ilc.threshold: [0, 0.2, 0.4, 0.7, 0.9]
  seed: [0, 1, 2, 3, 4]
