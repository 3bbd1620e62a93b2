"""The sizes past which a request is refused."""

from pydantic import BaseModel, Field

from bayesd.schemas.errors import InputError, Location


class Limits(BaseModel):
    max_body_bytes: int = Field(256 * 2**20, gt=0, description="bytes in a request body")
    max_rows: int = Field(5_000_000, gt=0, description="rows")
    max_other_values: int = Field(250_000, gt=0, description="values outside `data`")
    max_statements: int = Field(2_000, gt=0, description="statements")
    max_statement_length: int = Field(50_000, gt=0, description="characters in a statement")
    max_model_length: int = Field(200_000, gt=0, description="characters in a model")
    max_nesting: int = Field(50, gt=0, description="levels of nesting")
    max_stored_values: int = Field(
        250_000_000, gt=0, description="stored values (chains x draws x parameters)"
    )
    max_job_seconds: float = Field(3_600, gt=0, description="seconds of job time")
    max_queued_jobs: int = Field(10_000, gt=0, description="queued jobs of one owner")
    max_owner_bytes: int = Field(100 * 2**30, gt=0, description="bytes stored by one owner")
    max_connections: int = Field(2_000, gt=0, description="open connections")
    max_upload_seconds: float = Field(3_600, gt=0, description="seconds to send a body")

    def describe(self, limit: str) -> str:
        unit = Limits.model_fields[limit].description
        return f"the limit of {getattr(self, limit):,.0f} {unit} (BAYESD_{limit.upper()})"

    def enforce(self, limit: str, amount: int, loc: Location = ()) -> None:
        if amount > getattr(self, limit):
            raise InputError(f"{amount:,} is past {self.describe(limit)}.", loc)


# A request is checked against the limits once, when it arrives. What was accepted then must still
# open after a limit has been lowered.
UNLIMITED = Limits.model_validate(dict.fromkeys(Limits.model_fields, 2**62))
