"""The Celery workers: thin tasks, held under leases."""
