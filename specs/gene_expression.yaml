# Feng and Simon 2020: EASIER-net beside the slide's comparators on a gene-expression study.
# Any study of the Curated Microarray Database (CuMiDa, https://sbcb.inf.ufrgs.br/cumida) runs as it is
# downloaded, as does any table with the columns `samples` and `type` and one more for each gene.
#
#   sparsinv train gene_expression --set data.path=STUDY.csv
data: {path: study.csv, target: type, id: samples}
model: {kind: easier_net}
evaluation: {kind: kfold, folds: 5}
baselines: [lasso, forest, boosting]
