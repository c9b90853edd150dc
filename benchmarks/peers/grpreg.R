# Time grpreg on the arrays in a folder. Arguments: folder, family, penalty, "path" or "cv".
args <- commandArgs(TRUE)
suppressMessages(library(grpreg))
read <- function(name) {
  file <- file.path(args[1], name)
  readBin(file, "double", file.size(file) / 8)
}
y <- read("y")
X <- matrix(read("X"), length(y), byrow = TRUE)
groups <- read("groups") + 1
lambdas <- read("lambdas")
fitter <- if (args[4] == "cv") cv.grpreg else grpreg
times <- c()
while (length(times) < 20 && sum(times) < 1) {
  started <- Sys.time()
  fit <- suppressWarnings(fitter(X, y, groups, penalty = args[3], family = args[2], lambda = lambdas))
  times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
}
writeBin(c(min(times), coef(if (args[4] == "cv") fit$fit else fit)), file.path(args[1], "result"))
