# Mansouri et al. 2021, appendix A.3: many and few environments. Each row is an environment, so the
# number of rows moves from far below the 1,000 columns to above them.
#
#   sparsinv sweep shortcut_regimes
data: {kind: synthetic, generator: shortcut_rows}
preprocess: {scale: none}
model:
  kind: elastic_net
  l1: 1e-4
  l2: 1e-4
  ilc: {threshold: 0.4, over: sample}
sweep:
  data.rows: [20, 100, 300, 2000]
  model.ilc.threshold: [0, 0.4]
  seed: [0, 1, 2, 3, 4]
