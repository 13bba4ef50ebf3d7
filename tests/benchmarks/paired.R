suppressMessages(library(pROC))
path <- commandArgs(trailingOnly = TRUE)[1]
rows <- if (requireNamespace("data.table", quietly = TRUE)) data.table::fread(path) else read.csv(path)
curve <- function(scores) roc(rows$label, scores, levels = c(0, 1), direction = "<")
test <- roc.test(curve(rows$score), curve(rows$old), method = "delong", paired = TRUE)
cat(test$estimate[1], test$p.value, "\n")
