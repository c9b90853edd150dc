# Predict held-out rows. Arguments: folder, family, and "glmnet", "grpreg" or "mgcv".
# A row of "splits" has 0 for a held-out row, and else its inner fold. For each, the result has the
# seconds taken, the number of variables used, and the mean predicted for every row.
source("reading.R")
family <- args[2]
suppressMessages(library(args[3], character.only = TRUE))
y <- read("y")
X <- read_rows("X", length(y))
groups <- read("groups") + 1
splits <- matrix(read("splits"), ncol = length(y), byrow = TRUE)
used <- function(coef) length(unique(groups[as.numeric(coef)[-1] != 0]))

by_glmnet <- function(train, folds) {
  fit <- cv.glmnet(X[train, ], y[train], family = family, foldid = folds)
  c(used(coef(fit, s = "lambda.min")), predict(fit, X, s = "lambda.min", type = "response"))
}

by_grpreg <- function(train, folds) {
  fit <- cv.grpreg(X[train, ], y[train], groups, penalty = "grMCP", family = family, fold = folds)
  c(used(coef(fit)), predict(fit, X, type = "response"))
}

# Cubic splines on up to eight knots, and fewer where there would be more coefficients than rows.
by_mgcv <- function(train, folds) {
  data <- setNames(data.frame(X), paste0("x", seq_len(ncol(X))))
  distinct <- apply(X[train, ], 2, function(x) length(unique(x)))
  curved <- distinct >= 7
  knots <- pmin(8, distinct, 1 + (sum(train) - 2 - sum(!curved)) %/% sum(curved))
  terms <- ifelse(curved & knots >= 3, sprintf("s(%s, k = %d, bs = 'cr')", names(data), knots), names(data))
  data$y <- y
  fit <- bam(reformulate(terms[distinct > 1], "y"), family, data[train, ], select = TRUE)
  c(NA, predict(fit, data, type = "response"))
}

write_result(apply(splits, 1, function(split) {
  started <- Sys.time()
  found <- suppressWarnings(get(paste0("by_", args[3]))(split > 0, split[split > 0]))
  c(as.numeric(Sys.time() - started, units = "secs"), found)
}))
