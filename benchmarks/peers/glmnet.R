# Time cv.glmnet at its defaults. Arguments: folder, family.
source("reading.R")
suppressMessages(library(glmnet))
y <- read_response(args[2])
X <- read_rows("X", NROW(y))
set.seed(0)
write_result(best_time(function() cv.glmnet(X, y, family = args[2]))$seconds)
