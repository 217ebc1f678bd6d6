# Mansouri et al. 2021, section 3.3, on SIMULATED scans: a network with one hidden layer learns five imbalanced
# events from two sessions, and is scored on the third. It keeps the artefacts and scores below chance, where the
# spec `stop_signal` succeeds. The volumes take 7 GiB in the cache.
#
#   sparsinv train stop_signal_paper
#   sparsinv sweep stop_signal_paper
data: {kind: synthetic, generator: stop_signal}
model:
  kind: elastic_net
  hidden: [16]
  l1: 0.03
  l2: 0.001
  epochs: 30
  class_weight: balanced
  ilc: {threshold: 0.15, over: sample}
evaluation: {held_out: [3], groups_may_span: true}
baselines: []
sweep:
  model.ilc:
    - {threshold: 0}
    - {threshold: 0.15, over: sample}
    - {threshold: 1, over: environment}
