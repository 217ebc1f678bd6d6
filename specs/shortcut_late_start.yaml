# Mansouri et al. 2021, figures 3 and 5: the shortcut rows under the paper's optimiser, with the mask
# turned on at different times. history.csv shows the support falling once it is on.
#
#   sparsinv sweep shortcut_late_start
data: {kind: synthetic, generator: shortcut_rows}
preprocess: {scale: none}
model:
  kind: elastic_net
  l1: 1e-4
  l2: 1e-4
  epochs: 1500
  batch_size: 1000
  learning_rate: 1e-3
  ilc: {threshold: 0.4, over: sample, start: 0.5}
sweep:
  model.ilc: [{threshold: 0}, {threshold: 0.4, start: 0}, {threshold: 0.4, start: 0.5}, {threshold: 0.4, start: 0.9}]
  seed: [0, 1, 2, 3, 4]
