# Writes r_scores.csv. Run it in this folder: Rscript r_scores.R
# Each model is fitted to the first 60 rows, and scored on the other 60.
library(survival)
library(riskRegression)
d <- read.csv("../families/r_data.csv")
old <- d[1:60, ]
new <- d[61:120, ]
times <- c(2, 5.5, 12)

figures <- NULL
keep <- function(model, measure, value) {
  text <- sprintf("%.12g", as.numeric(value))
  figures <<- rbind(figures, data.frame(model = model, measure = measure, value = text))
}

fit <- glm(binary ~ a + b + c, binomial, old, control = glm.control(1e-13))
found <- rms::val.prob(predict(fit, new, type = "response"), new$binary, pl = FALSE)
keep("binary", c("auc", "brier", "calibration_intercept", "calibration_slope"),
  found[c("C (ROC)", "Brier", "Intercept", "Slope")])

formulas <- list(
  plain = Surv(stop, event) ~ a + b + c,
  tied = Surv(stop, event) ~ binary + site,
  strata = Surv(stop, event) ~ a + b + c + strata(site))
for (name in names(formulas)) {
  fit <- coxph(formulas[[name]], old, x = TRUE, eps = 1e-11)
  keep(name, "concordance", concordance(fit, newdata = new)$concordance)
  found <- Score(list(fit), Surv(stop, event) ~ 1, new, times = times, null.model = FALSE)
  keep(name, sprintf("brier(%g)", times), found$Brier$score$Brier)
  keep(name, sprintf("auc(%g)", times), found$AUC$score$AUC)
}

fit <- coxph(Surv(start, stop, event) ~ a + b + c + strata(site) + offset(o), old,
  weights = w, eps = 1e-11)
new$link <- drop(as.matrix(new[c("a", "b", "c")]) %*% coef(fit)) + new$o
found <- concordance(Surv(start, stop, event) ~ link + strata(site), new, weights = w,
  reverse = TRUE)
keep("late", "concordance", found$concordance)
write.csv(figures, "r_scores.csv", row.names = FALSE)
