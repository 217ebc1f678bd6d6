# Heart disease in four hospitals, each held out in turn.
#
#   sparsinv train heart --set data.path=heart_4hospitals.csv
data: {path: heart_4hospitals.csv, target: disease, environment: hospital}
model: {kind: elastic_net, max_features: 30, class_weight: balanced}
baselines: [lasso, forest]
