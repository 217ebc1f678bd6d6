# SIMULATED scans of a stop-signal task. The invariant search learns five imbalanced events from two sessions,
# rejects the regions whose effect differs between them, and is scored on the third. The volumes take 7 GiB in
# the cache, and `--set data.shape=[26,31,26] --set data.volumes=3000 --set data.signal=0.8` takes seconds.
#
#   sparsinv train stop_signal
data: {kind: synthetic, generator: stop_signal}
# Each session has a smooth offset of its own, nearly as large as the signal. This removes it, without labels.
preprocess: {scale: per_environment}
model: {kind: invariant_search, class_weight: balanced}
evaluation: {held_out: [3], groups_may_span: true}
baselines: []
