# Usage: Rscript fixest.R OUTPUT_DIRECTORY THREADS
# Fits arrival delay in New York's flights of 2013 on departure delay and air time, with fixed effects of aircraft,
# destination and date. Writes doubles to OUTPUT_DIRECTORY/flights: the minimum time, the two slopes, the six columns.
arguments <- commandArgs(trailingOnly = TRUE)
flights <- as.data.frame(nycflights13::flights)
flights$date <- 100 * flights$month + flights$day
flights <- na.omit(flights[c("arr_delay", "dep_delay", "air_time", "tailnum", "dest", "date")])
for (column in c("tailnum", "dest", "date")) flights[[column]] <- as.integer(factor(flights[[column]]))

seconds <- Inf
for (run in 1:7) {
  seconds <- min(seconds, system.time(
    fit <- fixest::feols(arr_delay ~ dep_delay + air_time | tailnum + dest + date, flights,
                         nthreads = as.integer(arguments[2]), fixef.rm = "none", vcov = "iid")
  )[["elapsed"]])
}
writeBin(as.double(c(seconds, coef(fit), unlist(flights, use.names = FALSE))), file.path(arguments[1], "flights"))
