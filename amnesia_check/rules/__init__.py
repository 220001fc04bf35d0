"""Pure functions that find faults in a transcript, or in a list of messages."""
