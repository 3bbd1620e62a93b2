"""Settings, the job table, files and the queue. Nothing here knows any statistics."""
