# Feng and Simon 2017: riboflavin production from 4,088 genes, on 30 random splits of 57 and 14 samples.
# The data (Bühlmann, Kalisch and Meier 2014) are in the R package hdi:
#
#   Rscript -e 'data(riboflavin, package = "hdi"); write.csv(cbind(y = riboflavin$y, unclass(riboflavin$x)), "riboflavin.csv")'
#   sparsinv train riboflavin --set data.path=riboflavin.csv
#
# For the slide's ridge network, add --set 'model={kind: elastic_net, hidden: [10], activation: tanh, l1: 0}'
data: {path: riboflavin.csv, target: y}
model: {kind: spinn}
evaluation: {kind: holdout, repeats: 30, test_size: 14}
baselines: [lasso, additive]
