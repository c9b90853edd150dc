# Writes r_functions.csv: the columns that R gives some terms.
# Run from this folder with `Rscript r_functions.R`.
d <- data.frame(
  x = c(0.15, 0.25, 0.35, 2.675, 1.005, 0.285, 2.5, 1000, 0.45, 0.65, 5.015, 8),
  z = c(-2.5, 1.5, 0, 3, -1, 2, -0.5, 7, 1, 4, -3, 2.2),
  m = c(NA, 1, 2, NA, 5, 0, 1, 1, NA, 3, 2, 9),
  k = rep(c(2L, 3L, 10L), 4), f = factor(rep(c("a", "b", "c", "d"), 3)), b = rep(c(TRUE, FALSE), 6)
)
terms <- c(
  "round(x)", "round(x, 1)", "round(x, digits = 2)", "round(x * 50, -1)", "round(x, 1.6)",
  "log(x, 3)", "floor(log(x, base = 10))", "log2(x)", "log10(x)", "log1p(b)", "exp(b)", "expm1(z)",
  "sqrt(b + 1)", "abs(z)", "sign(z)", "sign(b)", "floor(z)", "ceiling(z)", "trunc(z)", "sin(b)",
  "cos(pi * z)", "tan(z)", "tanh(z)", "pmin(x, z, k)", "pmax(x, z, 1, k)", "pmin(z)",
  "pmin(m, z, na.rm = TRUE)", "pmax(m, z, na.rm = T)", "ifelse(b, x, z)", "ifelse(z, 1, 2)",
  "ifelse(test = z > 0 & !b, yes = x, no = -1)", "ifelse(is.na(m), 0, m)", "is.na(m)",
  "ifelse(k == 3, 0, ifelse(is.na(m), -1, m > 1))", "I(is.na(m) | m > 1)", "I(-b * z)", "I(k^-1)",
  "I(k^25)", "I(-z^2)", "scale(x, F)", "scale(x, T, F)", "scale(x, center = 1)", "scale(x, scale = 2)",
  "poly(z, 2, raw = T)", "stats::poly(z, degree = 2, simple = TRUE)", "splines::ns(z, 3)",
  "splines::bs(z, df = 4, Boundary.knots = c(9, -4), warn.outside = FALSE)",
  "splines::bs(z, df = 2, knots = c(c(1, 0), 2))", "splines::ns(z, 3, NULL, TRUE)",
  "relevel(f, 2)", "relevel(f, ref = 'c')", "relevel(factor(k), ref = 3)", "relevel(factor(k), '3')",
  "factor(k, levels = c('10', '2', '3'))", "factor(k, c(3, 2, 10), c('u', 'v', 'w'))",
  "relevel(factor(k, labels = c('u', 'v', 'w')), 'w')", "factor(k, ordered = TRUE)", "as.factor(k)",
  "C(f, contr.sum)", "C(f, 'contr.helmert')", "C(f, contr.poly)", "C(f, contr.SAS)",
  "C(f, contr.sum(4))", "C(f, contr.treatment, base = 2)", "C(f, contr.treatment(4, base = 3))",
  "C(f, contr.poly(4, scores = c(1, 2, 4, 9)))", "C(relevel(f, 'd'), contr.sum)"
)
values <- sapply(terms, function(term) {
  paste(signif(model.matrix(reformulate(term), d)[, -1], 13), collapse = " ")
})
columns <- sapply(d, function(column) paste(column, collapse = " "))
write.csv(
  data.frame(term = c(names(d), terms), values = c(columns, values)), "r_functions.csv",
  row.names = FALSE
)
