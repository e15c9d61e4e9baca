# Usage: Rscript glm.R DIRECTORY ROWS SOLVER THREADS
# Times glmnet or fixest on the column-major doubles in DIRECTORY/values and DIRECTORY/b. Writes doubles to
# DIRECTORY/result: the minimum time, and then the solver's output.
arguments <- commandArgs(trailingOnly = TRUE)
read_doubles <- function(name) {
  path <- file.path(arguments[1], name)
  readBin(path, "double", file.size(path) / 8)
}
A <- matrix(read_doubles("values"), nrow = as.integer(arguments[2]))
b <- read_doubles("b")
invisible(loadNamespace(arguments[3]))
table <- data.frame(y = b, x1 = A[, 1], x2 = A[, 2], first = as.integer(A[, 3]), second = as.integer(A[, 4]))

solvers <- list(
  # The number of penalties, the penalties, and the coefficients and the intercept at the last.
  glmnet = function() {
    fit <- glmnet::glmnet(A, b, family = "binomial", standardize = FALSE)
    last <- length(fit$lambda)
    c(last, fit$lambda * nrow(A), fit$beta[, last], fit$a0[last])
  },
  # The deviance.
  fixest = function() {
    deviance(fixest::fepois(y ~ x1 + x2 | first + second, table, nthreads = as.integer(arguments[4]), vcov = "iid", notes = FALSE))
  }
)
seconds <- Inf
for (run in 1:2) seconds <- min(seconds, system.time(output <- solvers[[arguments[3]]]())[["elapsed"]])
writeBin(as.double(c(seconds, output)), file.path(arguments[1], "result"))
