"""Support for splits: bootstrap, jackknife, consensus, and the correction of proportions."""
