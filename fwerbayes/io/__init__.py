"""The only place that opens a user's file."""
