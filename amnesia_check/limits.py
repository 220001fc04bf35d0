"""Sizes past which the lab refuses. docs/performance.md states them for readers."""

MB = 1_000_000
MESSAGE_BYTES = 1 * MB
REQUEST_BYTES = 32 * MB
RECORD_BYTES = 256 * MB
