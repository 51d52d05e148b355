"""Where runs and sessions are kept."""
