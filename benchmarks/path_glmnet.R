# glmnet's side of benchmarks/paths.py. It prints the CPU seconds, and writes the held-out rows' outputs.
# Arguments: the family, and a folder with x, y, folds and path as doubles. The held-out rows have fold -1.
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
family <- arguments[1]
read <- function(name) {
  file <- file.path(arguments[2], name)
  readBin(file, "double", file.size(file) / 8)
}
y <- read("y")
folds <- read("folds")
path <- read("path")
x <- matrix(read("x"), length(y), byrow = TRUE)
rows_of <- function(fold) {
  train <- folds >= 0 & folds != fold
  list(x = x[train, ], y = y[train], held = x[folds == fold, ], truth = y[folds == fold])
}
fit <- function(set, lambda) {
  glmnet(set$x, set$y, family, lambda = lambda, standardize = FALSE, thresh = 1e-5)
}
losses <- function(fold) {
  set <- rows_of(fold)
  out <- predict(fit(set, path), set$held)
  loss <- switch(family,
    gaussian = colMeans((out - set$truth)^2),
    binomial = colMeans(log1p(exp(out * (1 - 2 * set$truth)))),
    multinomial = apply(out, 3, function(each) {
      mean(log(rowSums(exp(each))) - each[cbind(seq_along(set$truth), set$truth + 1)])
    })
  )
  loss[pmin(seq_along(path), length(loss))]
}
tuned <- function() {
  best <- which.min(rowMeans(sapply(0:max(folds), losses)))
  set <- rows_of(-1)
  predict(fit(set, path[seq_len(max(best, 2))]), set$held, s = path[best])
}
seconds <- c()
while (length(seconds) < 3 && sum(seconds) < 1.5) {
  seconds <- c(seconds, sum(system.time(out <- suppressWarnings(tuned()))[1:2]))
}
writeBin(as.vector(out), file.path(arguments[2], "out"))
cat(min(seconds))
