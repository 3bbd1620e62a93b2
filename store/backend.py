"""Everything that a process needs in order to reach the stored state."""

from store.database import connect
from store.files import Files
from store.jobs import Jobs
from store.queue import celery_app
from store.settings import Settings

TASK_FILE = "task"


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = connect(settings.data_dir)
        self.jobs = Jobs(self.engine, settings.lease_seconds)
        self.files = Files(settings.data_dir / "jobs")
        self.broker = celery_app(settings)
