# Colorectal cancer from gut species in five studies, each held out in turn.
#
#   sparsinv train crc_species --set data.path=crc_species.csv
data: {path: crc_species.csv, target: condition, id: sample, environment: study}
model: {kind: elastic_net, max_features: 30, class_weight: balanced}
baselines: [lasso, forest]
