"""The statistics. Nothing here knows of HTTP, queues or storage."""
