# Writes r_bases.csv: R's bases for training values, and their predictions for new ones.
# Run from this folder with `Rscript r_bases.R`.
library(splines)
x <- c(0, 0, 0, 0, 0, 0, 0.4, 1.1, 1.1, 1.9, 2.3, 3.8, 4.2, 5.5, 7.1, 7.2, 9.6, 14)
new <- c(-3, 0, 0.7, 6, 14, 19)
calls <- c(
  "poly(x, 4)", "poly(x, 2, raw = TRUE)", "poly(log(x + 1), degree = 2)", "scale(x)",
  "scale(x, center = FALSE)", "scale(x, center = 2, scale = 5)", "bs(x)", "bs(x, df = 5)", "bs(x, df = 7)",
  "bs(x, 4, degree = 1)", "bs(x, knots = c(2, 5), degree = 2, intercept = TRUE)",
  "bs(x, df = 5, Boundary.knots = c(-1, 20))", "ns(x)", "ns(x, 2)", "ns(x, df = 5)",
  "ns(x, knots = c(1, 6), intercept = TRUE)", "ns(x, 3, Boundary.knots = c(1, 10))"
)
rows <- lapply(calls, function(call) {
  at <- if (grepl("log", call)) new[new >= 0] else new
  frame <- suppressWarnings(model.frame(reformulate(call), data.frame(x = x)))
  later <- suppressWarnings(model.frame(terms(frame), data.frame(x = at)))
  values <- rbind(unclass(frame[[1]]), unclass(later[[1]]))
  data.frame(
    call = call, new = seq_len(nrow(values)) > length(x), x = c(x, at),
    values = apply(values, 1, function(row) paste(signif(row, 13), collapse = " "))
  )
})
write.csv(do.call(rbind, rows), "r_bases.csv", row.names = FALSE)
