# glmnet's lasso at the 1-se rule on five random folds, with each cohort held out in turn.
# Arguments: a table with `cohort`, `outcome` (0 or 1) and the features, and the file for the predictions.
suppressMessages(library(glmnet))
files <- commandArgs(trailingOnly = TRUE)
table <- data.table::fread(files[1], data.table = FALSE)
x <- as.matrix(table[, -(1:2)])
result <- data.frame(p = numeric(nrow(x)), size = numeric(nrow(x)))
set.seed(0)
for (cohort in unique(table$cohort)) {
  held <- table$cohort == cohort
  filled <- x
  missing <- which(is.na(x), arr.ind = TRUE)
  filled[missing] <- colMeans(x[!held, ], na.rm = TRUE)[missing[, 2]]
  filled[is.na(filled)] <- 0
  y <- table$outcome[!held]
  weights <- 1 / tabulate(y + 1)[y + 1]
  fit <- cv.glmnet(filled[!held, ], y, weights = weights, family = "binomial", nfolds = 5, dfmax = 30)
  result$p[held] <- predict(fit, filled[held, ], type = "response")
  result$size[held] <- fit$nzero[fit$index["1se", 1]]
}
write.csv(result, files[2], row.names = FALSE)
