# Mansouri et al. 2021, section 3.2: a softmax model on each random half of MNIST, over the paper's 54
# settings. metrics.csv has the entropy of the predictions on test and training rows (figure 6).
# MNIST is downloaded once; `--set data.path=FOLDER` reads the four IDX files from a folder instead.
#
#   sparsinv train mnist
#   sparsinv sweep mnist
data: {kind: mnist, environments: 2}
preprocess: {scale: none}
model:
  kind: elastic_net
  l1: 1e-3
  l2: 1e-3
  ilc: {threshold: 0, over: sample}
evaluation: {kind: per_environment, overlap_decimals: 3}
baselines: []
sweep:
  model.l1: [1e-1, 1e-2, 1e-3]
  model.l2: [1e-3, 1e-4, 1e-5]
  model.ilc.threshold: [0, 0.2, 0.4, 0.5, 0.7, 0.9]
