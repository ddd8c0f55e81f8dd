"""First-level models: BOLD time series with autoregressive noise."""
