"""What runs inside a bot's process. Standard library only, and Python 3.9 or later."""
