# A random structural model for each seed, with children and grandchildren of y. `--set data.classes=2` gives
# two classes. The shortcuts are reversed in the test rows.
#
#   sparsinv train structural
#   sparsinv sweep structural
data: {kind: synthetic, generator: structural}
model: {kind: invariant_search}
sweep:
  model: [{kind: invariant_search}, {kind: elastic_net, l2: 0, ilc: {}}]
  seed: [0, 1, 2, 3, 4]
