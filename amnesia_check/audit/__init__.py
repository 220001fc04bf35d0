"""`labsupport audit`: read a bot's store, without the bot, and judge each thread in it."""
