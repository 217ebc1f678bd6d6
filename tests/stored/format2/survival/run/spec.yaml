name: survival
seed: 0
device: auto
data:
  kind: table
  keep:
  - stage
  path: t.csv
  target: y
  event: dead
  task: auto
  positive: null
  classes: {}
  id: null
  environment: site
  group: null
  group_before: null
  drop: []
  features: null
  where: {}
  missing: null
  combine: auto
  labels: null
  names: null
  orientation: auto
  long: null
  test: null
  layer: null
  sheet: null
  labels_sheet: null
  decimal: auto
  blank: auto
preprocess:
  normalize: auto
  align: auto
  transform: auto
  scale: auto
model:
  kind: elastic_net
  max_features: null
  class_weight: none
  select: penalty
  epochs: auto
  batch_size: auto
  learning_rate: auto
  ilc: null
  groups:
    one:
    - g0
    - g1
    - g2
    two:
    - g2
    - g3
    three:
    - g4
    - g5
  within_groups: 0.0
  l1: auto
  l2: auto
  hidden: []
  activation: relu
evaluation:
  kind: leave_one_environment_out
  folds: 5
  repeats: 10
  test_size: 0.2
  held_out: []
  column: null
  groups_may_span: false
  inner_folds: auto
  sizes: auto
  permutations: 0
  overlap_decimals: null
baselines:
- lasso
stability: null
threshold: null
sweep: {}
