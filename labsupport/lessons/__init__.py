"""What a notebook runs on: its set-up, its bots, their conversations, and the exercises."""
