# Time grpreg. Arguments: folder, family, penalty, "path" or "cv".
source("reading.R")
suppressMessages(library(grpreg))
y <- read_response(args[2])
X <- read_rows("X", NROW(y))
groups <- read("groups") + 1
lambdas <- read("lambdas")
if (args[2] == "cox") {
  run <- best_time(function() grpsurv(X, y, groups, penalty = args[3], lambda = lambdas))
  write_result(run$seconds, rbind(0, coef(run$value)))
} else {
  fitter <- if (args[4] == "cv") cv.grpreg else grpreg
  run <- best_time(function() fitter(X, y, groups, penalty = args[3], family = args[2], lambda = lambdas))
  write_result(run$seconds, coef(if (args[4] == "cv") run$value$fit else run$value))
}
