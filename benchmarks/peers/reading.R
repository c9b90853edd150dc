# What the R scripts share. Their first argument is a folder of arrays, each a file of doubles.
args <- commandArgs(TRUE)
read <- function(name) {
  file <- file.path(args[1], name)
  readBin(file, "double", file.size(file) / 8)
}
read_rows <- function(name, n) matrix(read(name), n, byrow = TRUE)
write_result <- function(...) writeBin(as.numeric(c(...)), file.path(args[1], "result"))

read_response <- function(family) {
  if (family == "cox") {
    y <- matrix(read("y"), ncol = 2, byrow = TRUE)
    return(survival::Surv(y[, 1], y[, 2]))
  }
  if (family == "multinomial") factor(read("y")) else read("y")
}

# The least time of up to 20 calls that start within a second, and a result.
best_time <- function(call) {
  times <- c()
  while (length(times) < 20 && sum(times) < 1) {
    started <- Sys.time()
    value <- suppressWarnings(call())
    times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
  }
  list(seconds = min(times), value = value)
}
