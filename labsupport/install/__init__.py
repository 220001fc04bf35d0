"""The lab without a checkout: copy it to a folder, open it, reset a lesson, export it."""
