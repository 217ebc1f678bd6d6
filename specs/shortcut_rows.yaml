# Mansouri et al. 2021, section 3.1 and figure 3: five weak columns always tell the class, and in each
# row five other columns tell it loudly. `train` runs τ = 0.4; `sweep` sets τ = 0 and the others beside it.
# The features stay unscaled: scaled, the weak columns are the class itself, and any method finds them.
#
#   sparsinv train shortcut_rows
#   sparsinv sweep shortcut_rows
data: {kind: synthetic, generator: shortcut_rows}
preprocess: {scale: none}
model:
  kind: elastic_net
  l1: 1e-4
  l2: 1e-4
  ilc: {threshold: 0.4, over: sample}
sweep:
  model.ilc.threshold: [0, 0.2, 0.4, 0.7, 0.9]
  seed: [0, 1, 2, 3, 4]
