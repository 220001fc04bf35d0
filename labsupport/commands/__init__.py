"""The commands: diagnose a bot; copy a fix; open the lab, reset a lesson, export it."""
