# Feng and Simon 2020, the screening table: x₁ to x₄ matter, and x₅ to x₈ are their twins, ever more
# alike as rho nears 1. Read `member_rate` in support.csv. `--set data.function=slide` takes the function
# printed on the slide, and `--set model.epochs=3000` the authors' length of training.
#
#   sparsinv sweep screening
data: {kind: synthetic, generator: screening, function: code}
preprocess: {scale: none}
model: {kind: easier_net, members: 100, layers: 5, width: 50, input_penalty: 0.05, weight_penalty: 0.001}
sweep:
  data.rho: [0, 0.5, 0.8, 0.9, 0.95, 1]
  seed: [0, 1, 2, 3, 4]
