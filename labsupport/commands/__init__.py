"""The commands: diagnose a bot; copy the lab to a folder, open it, reset a lesson, export it."""
