# Writes r_data.csv and r_figures.csv. Run it in this folder: Rscript r_figures.R
library(survival)
library(glmnet)
set.seed(1)
n <- 120
X <- round(matrix(rnorm(n * 4), n) %*% chol(0.4^abs(outer(1:4, 1:4, "-"))), 2)
colnames(X) <- c("a", "b", "c", "d")
link <- drop(X %*% c(0.7, -0.5, 0.2, 0))
d <- data.frame(X, w = round(runif(n, 0.3, 3), 1), o = round(rnorm(n, sd = 0.3), 2))
d$w <- d$w * n / sum(d$w)
d$site <- sample(0:2, n, TRUE)
d$stop <- ceiling(10 * rexp(n, exp(link)))
d$start <- floor(d$stop * runif(n))
d$event <- rbinom(n, 1, 0.7)
d$count <- rnbinom(n, size = 2, mu = exp(1 + link))
d$trials <- sample(1:12, n, TRUE)
d$wins <- rbinom(n, d$trials, plogis(link + rnorm(n, sd = 0.7)))
d$binary <- rbinom(n, 1, plogis(link))
d$amount <- round(rgamma(n, 3, scale = exp(link)), 3)
d$class <- max.col(cbind(0, link, X[, 3] - link) - log(matrix(rexp(3 * n), n)))
d$y1 <- round(3 * (link + rnorm(n)), 2)
d$y2 <- round(X[, 3] - link + rnorm(n), 2)
write.csv(d, "r_data.csv", row.names = FALSE)

figures <- NULL
keep <- function(name, values) {
  text <- paste(sprintf("%.12g", as.numeric(values)), collapse = " ")
  figures <<- rbind(figures, data.frame(name = name, values = text))
}

new <- data.frame(X[1:3, ], o = d$o[1:3], site = 0:2)
times <- c(0.5, 1, 2, 5.5, 12, 30, 1000)
for (ties in c("efron", "breslow")) for (kind in c("plain", "full", "late")) {
  formula <- switch(kind,
    plain = Surv(stop, event) ~ a + b + c + d,
    full = Surv(stop, event) ~ a + b + c + d + strata(site) + offset(o),
    late = Surv(start, stop, event) ~ a + b + c + d + strata(site) + offset(o))
  weights <- if (kind == "plain") rep(1, n) else d$w
  fit <- coxph(formula, d, weights = weights, ties = ties, robust = FALSE, eps = 1e-11)
  name <- paste("cox", ties, kind)
  keep(paste(name, "coef"), coef(fit))
  keep(paste(name, "se"), sqrt(diag(vcov(fit))))
  keep(paste(name, "loglik"), fit$loglik[2])
  keep(paste(name, "concordance"), concordance(fit)$concordance)
  keep(paste(name, "scores"), (weights * residuals(fit, "score"))[1:10, 1])
  keep(paste(name, "survival"), sapply(1:3, function(i)
    summary(survfit(fit, new[i, ], se.fit = FALSE), times = times, extend = TRUE)$surv))
}

tight <- glm.control(1e-13, 100)
fit <- MASS::glm.nb(count ~ a + b + c + d + offset(o), d, weights = w, control = tight)
keep("nb coef", coef(fit)); keep("nb shape", fit$theta); keep("nb loglik", logLik(fit))
fit <- glm(cbind(wins, trials - wins) ~ a + b + c + d, binomial, d, control = tight)
keep("trials coef", coef(fit)); keep("trials loglik", logLik(fit))
keep("trials dispersion", summary(update(fit, family = quasibinomial))$dispersion)
fit <- glm(count ~ a + b + c + d + offset(o), quasipoisson, d, control = tight)
keep("poisson dispersion", summary(fit)$dispersion)

# glmnet's lasso and elastic net at one λ, with weights. Coefficients are by output.
cases <- list(
  gaussian = list(y = d$y1, family = "gaussian"),
  binomial = list(y = d$binary, family = "binomial"),
  trials = list(y = cbind(d$trials - d$wins, d$wins), family = "binomial"),
  poisson = list(y = d$count, family = "poisson"),
  gamma = list(y = d$amount, family = Gamma("log")),
  negative_binomial = list(y = d$count, family = MASS::negative.binomial(2)),
  multinomial = list(y = factor(d$class), family = "multinomial", type.multinomial = "grouped"),
  cox = list(y = Surv(d$stop, d$event), family = "cox"),
  late = list(y = stratifySurv(Surv(d$start, d$stop, d$event), d$site), family = "cox"))
glmnet.control(epsnr = 1e-14, mxitnr = 1000)
for (name in names(cases)) for (alpha in c(1, 0.5)) {
  options <- list(x = X, weights = d$w, alpha = alpha, lambda = 0.06, thresh = 1e-20, maxit = 1e7)
  if ("cox.ties" %in% names(formals(glmnet))) options$cox.ties <- "breslow"
  found <- coef(do.call(glmnet, c(cases[[name]], options)))
  keep(paste("glmnet", name, alpha), if (is.list(found)) sapply(found, as.numeric) else found)
}
write.csv(figures, "r_figures.csv", row.names = FALSE)
