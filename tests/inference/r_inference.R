# Writes r_inference.csv: R's tests and standard errors for models of the birth-weight data.
# Run from this folder with `Rscript r_inference.R`.
library(survival)
library(sandwich)
d <- read.csv("../../data/birthwt.csv")
d <- transform(d, race = factor(race), normal = 1 - low, entry = 2 * age, w = 1 + age %% 4,
               family = (seq_along(age) * 7) %% 40, trials = ftv + ptl + 2)
tight <- glm.control(epsilon = 1e-13, maxit = 100)
rows <- list()
keep <- function(case, names, values) {
  rows[[case]] <<- data.frame(case, name = names, value = sprintf("%.10g", values))
}
dropped <- function(case, fit, test) {
  table <- drop1(fit, test = test)[-1, ]
  keep(case, rownames(table), table[[ncol(table)]])
}
errors <- function(case, covariance) keep(case, rownames(covariance), sqrt(diag(covariance)))

gaussian <- lm(bwt ~ poly(age, 3) + lwt + race + smoke + ht + ui, d)
binary <- glm(low ~ lwt + race + smoke + ht, binomial, d, control = tight)
counts <- glm(ftv ~ age + race + smoke + offset(log(lwt)), quasipoisson, d, control = tight)
cox <- coxph(Surv(lwt, normal) ~ age + race + smoke + ht + ui, d)
dropped("gaussian", gaussian, "F")
dropped("binary", binary, "LRT")
dropped("cox", cox, "Chisq")
dropped("breslow", update(cox, ties = "breslow"), "Chisq")
late <- coxph(Surv(entry, lwt, normal) ~ age + race + ht + strata(smoke), d)
table <- drop1(late, ~ age + race + ht, test = "Chisq")[-1, ]
keep("late entry", rownames(table), table[[4]])

terms <- c("race", "smoke", "ht")
several <- lm(cbind(bwt, lwt, age) ~ race + smoke + ht, d)
keep("responses", terms, sapply(terms, function(term) {
  anova(several, update(several, paste(". ~ . -", term)), test = "Wilks")[2, "Pr(>F)"]
}))
classes <- nnet::multinom(race ~ smoke + ui, d, trace = FALSE, reltol = 1e-14)
keep("classes", c("smoke", "ui"), c(
  anova(update(classes, . ~ ui), classes)[2, "Pr(Chi)"],
  anova(update(classes, . ~ smoke), classes)[2, "Pr(Chi)"]
))

errors("gaussian se", vcov(gaussian))
errors("binary se", vcov(binary))
errors("cox se", vcov(cox))
errors("late entry se", vcov(late))
errors("counts se", vcov(counts))
errors("counts HC3", vcovHC(counts, "HC3"))
errors("cox clustered", vcov(update(cox, cluster = family)))
errors("weighted clustered", vcovCL(update(binary, family = quasibinomial, weights = w), d$family,
                                    type = "HC1"))
errors("trials se", vcov(glm(cbind(ftv, trials - ftv) ~ age + race, quasibinomial, d,
                             control = tight)))

amounts <- glm(bwt ~ age + race + smoke, Gamma("log"), d, weights = w, control = tight)
errors("amounts se", vcov(update(amounts, weights = NULL)))
for (type in c("HC0", "HC1", "HC2", "HC3")) errors(paste("amounts", type), vcovHC(amounts, type))
errors("counts HC1", vcovHC(counts, "HC1"))
errors("counts HC2", vcovHC(counts, "HC2"))
trials <- glm(cbind(ftv, trials - ftv) ~ age + race, binomial, d, control = tight)
errors("trials HC3", vcovHC(trials, "HC3"))
keep("trials aic", c("fit", "null"), c(AIC(trials), AIC(update(trials, . ~ 1))))

# Counts that are not overdispersed, and a level without events: the heaviest mothers.
even <- glm(trials ~ age + race + smoke, poisson, d, control = tight)
dropped("even counts", even, "LRT")
errors("even counts se", vcov(even))
d$build <- cut(d$lwt, c(0, 120, 200, 300), c("a", "b", "c"))
rare <- glm(low ~ age + build + smoke, binomial, d, control = tight)
dropped("rare binary", rare, "LRT")
errors("rare binary se", vcov(rare))
rare <- coxph(Surv(bwt, low) ~ age + build + smoke, d, control = coxph.control(1e-11, iter.max = 50))
dropped("rare cox", rare, "Chisq")
errors("rare cox se", vcov(rare))

hazards <- function(case, fit) {
  table <- cox.zph(fit)$table
  keep(paste("zph", case), rownames(table), table[, "chisq"])
}
hazards("cox", cox)
hazards("breslow", update(cox, ties = "breslow"))
hazards("late entry", late)
hazards("weights", update(late, weights = w / mean(w)))
write.csv(do.call(rbind, rows), "r_inference.csv", row.names = FALSE, quote = 2)
