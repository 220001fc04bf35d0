"""What a notebook runs on: its set-up, its bots, the panes, the exercises and the widgets."""
