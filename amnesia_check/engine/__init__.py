"""Talk to a bot, and leave a transcript."""
