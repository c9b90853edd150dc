# Writes r_more_families.csv from r_data.csv. Run it in this folder: Rscript r_more_families.R
library(survival)
library(MASS)
library(quantreg)
library(sandwich)
d <- read.csv("r_data.csv")
d$grade <- ordered(pmin(d$count, 3))
d$cause <- factor(d$event * (1 + d$binary), 0:2)
d$id <- seq_len(nrow(d))

figures <- NULL
keep <- function(name, values) {
  text <- paste(sprintf("%.12g", as.numeric(values)), collapse = " ")
  figures <<- rbind(figures, data.frame(name = name, values = text))
}

exact <- list(reltol = 1e-15, maxit = 1000)
fit <- polr(grade ~ a + b + c, d, Hess = TRUE, control = exact)
keep("polr", c(coef(fit), fit$zeta))
keep("polr se", sqrt(diag(vcov(fit)))[1:3])
keep("polr chances", t(fitted(fit)[1:3, ]))
keep("polr aic", AIC(fit))
keep("polr ratio", deviance(polr(grade ~ a + b, d, control = exact)) - deviance(fit))
keep("polr clustered", sqrt(diag(vcovCL(fit, cluster = d$id %% 40, type = "HC0")))[1:3])
fit <- suppressWarnings(polr(grade ~ a + b + c + offset(o), d, weights = w, control = exact))
keep("polr weighted", c(coef(fit), fit$zeta))

fit <- rlm(amount ~ a + b + c, d, acc = 1e-12, maxit = 500)
keep("rlm", c(coef(fit), fit$s))
fit <- rlm(amount ~ a + b + c, d[rep(d$id, d$trials), ], k = 2, acc = 1e-12, maxit = 500)
keep("rlm repeated", c(coef(fit), fit$s))
for (q in c(0.1, 0.5, 0.9)) keep(paste("rq", q), coef(rq(y1 ~ a + b + c, q, d)))

new <- data.frame(a = c(0, 1), b = c(0.5, -1))
fit <- coxph(Surv(stop, cause) ~ a + b, d, id = id)
keep("causes", coef(fit))
keep("causes incidence", summary(survfit(fit, new), times = c(3, 12))$pstate[, , 2:3])
for (k in 1:2) {
  one <- coxph(Surv(start, stop, cause == k) ~ a + b + strata(site) + offset(o), d, weights = w)
  keep(paste("late cause", k), coef(one))
  one <- coxph(Surv(stop, cause == k) ~ a + b, d, ties = "breslow")
  keep(paste("zph cause", k), cox.zph(one)$table[, "chisq"])
  keep(paste("concordance cause", k), concordance(one)$concordance)
}
curve <- summary(survfit(Surv(stop, cause) ~ 1, d), times = 12)
keep("aalen johansen", c(curve$pstate[, 2:3], curve$std.err[, 2:3]))
write.csv(figures, "r_more_families.csv", row.names = FALSE)
