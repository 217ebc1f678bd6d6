# Mansouri et al. 2021, section 3.1 as printed: the features come first, and y = 1[Xβ + ε > 0]. The paper
# gives no sizes or figures for this form.
#
#   sparsinv sweep probit
data: {kind: synthetic, generator: probit}
preprocess: {scale: none}
model:
  kind: elastic_net
  l1: 1e-4
  l2: 1e-4
  ilc: {threshold: 0.1, over: sample}
sweep:
  model.ilc.threshold: [0, 0.1, 0.2, 0.4]
  seed: [0, 1, 2, 3, 4]
