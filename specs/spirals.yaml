# Parascandolo et al. 2020: two spirals carry the class in all 16 environments, and 16 more columns give
# it away in a different manner in each. At test those columns are noise.
#
#   sparsinv train spirals
#   sparsinv sweep spirals
data: {kind: synthetic, generator: spirals}
preprocess: {scale: none}
model:
  kind: elastic_net
  hidden: [256, 256, 256]
  activation: leaky_relu
  l1: 0
  l2: 1e-3
  epochs: 150         # 600 steps
  batch_size: 4096    # 256 rows of each environment
  learning_rate: 1e-2
  ilc: {threshold: 1, over: environment, start: 0, rescale: true}
sweep:
  model.ilc.threshold: [0, 1]
  seed: [0, 1, 2, 3, 4]
