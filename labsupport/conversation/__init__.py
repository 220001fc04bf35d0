"""Talk to a bot and record it once; then judge the record with pure functions."""
