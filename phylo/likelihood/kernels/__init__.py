"""The compiled loops. They allocate nothing and share one `Memory`."""
