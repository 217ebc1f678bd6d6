# A first look: four of 200 features matter, and two of them only through their product, which a lasso
# cannot see.
#
#   sparsinv train demo
data: {kind: synthetic, generator: interaction, rows: 1000, test_rows: 0}
model: {kind: easier_net, members: 5, layers: 2, width: 32}
