"""What stands between a learner's bot and a pass."""
