# Sachs et al. 2005: which proteins predict one of them in the same way under nine conditions?
#
#   sparsinv train sachs --set data.path=sachs.csv --set data.target=erk
data: {path: sachs.csv, target: akt, environment: condition}
model: {kind: invariant_search}
