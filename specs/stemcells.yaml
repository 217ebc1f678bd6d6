# Three cell types in four studies (Rohart et al. 2017), each held out in turn.
#
#   sparsinv train stemcells --set data.path=stemcells.csv
data: {path: stemcells.csv, target: celltype, id: sample, environment: study}
model: {kind: elastic_net, max_features: 30, class_weight: balanced}
baselines: [lasso, forest]
