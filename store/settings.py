"""What an operator can set, by `BAYESD_*` variables."""

import os
from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from schemas.limits import Limits


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="BAYESD_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)
    data_dir: Path = Path("bayesd-data")
    broker_url: str | None = Field(
        None, pattern="^rediss?://", description="Redis; by default a file in the data folder."
    )
    workers: int = Field(
        default_factory=lambda: max(1, (os.cpu_count() or 1) // 4),
        ge=1,
        description="Long jobs that run at once. Each runs its chains on all cores.",
    )
    lease_seconds: float = Field(10, ge=1, description="Silence after which a job is run again.")
    cache_bytes: int = Field(32 * 2**20, ge=0, description="For each of the API's caches.")
    result_bytes: int = Field(2**30, ge=0, description="For results that workers have computed.")
