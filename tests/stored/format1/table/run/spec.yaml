name: table
seed: 0
device: auto
data:
  kind: table
  keep:
  - b
  path: t.csv
  target: y
  task: auto
  classes: {}
  id: name
  environment: site
  group: null
  group_before: null
  drop: []
  features: null
  where: {}
  labels: null
  orientation: auto
  test: null
  sheet: null
  decimal: auto
preprocess:
  transform: log
  scale: standard
model:
  kind: easier_net
  max_features: null
  class_weight: none
  select: penalty
  epochs: auto
  batch_size: auto
  learning_rate: auto
  ilc: null
  input_penalty: auto
  weight_penalty: auto
  layers: 1
  width: 4
  members: 2
evaluation:
  kind: leave_one_environment_out
  folds: 5
  repeats: 10
  test_size: 0.2
  held_out:
  - z
  column: null
  groups_may_span: false
  inner_folds: auto
  permutations: 0
  overlap_decimals: null
baselines: []
stability:
  false_selections: 1.0
  splits: 5
sweep: {}
