# Five causes among 2,000 features, and five shortcuts whose sign is the same in three environments, so that
# they pass the AND-mask. The shortcuts are reversed in the test rows.
#
#   sparsinv train same_sign
#   sparsinv sweep same_sign
data: {kind: synthetic, generator: same_sign}
model: {kind: invariant_search}
sweep:
  model: [{kind: invariant_search}, {kind: elastic_net, l2: 0, ilc: {}}]
  seed: [0, 1, 2, 3, 4]
