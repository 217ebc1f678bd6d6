# The example of Fan, Fang, Gu and Zhang 2024 among 2,000 features: three causes, and effects of y that differ
# between two environments. The shortcuts are reversed in the test rows.
#
#   sparsinv train eills
#   sparsinv sweep eills
data: {kind: synthetic, generator: eills}
model: {kind: invariant_search}
sweep:
  model: [{kind: invariant_search}, {kind: elastic_net, l2: 0, ilc: {}}]
  seed: [0, 1, 2, 3, 4]
