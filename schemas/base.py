"""What all requests and all replies have in common."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


class Request(BaseModel):
    """Unknown fields are refused, so that a misspelt option is never ignored."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, frozen=True, ser_json_inf_nan="strings"
    )


class Reply(BaseModel):
    """A number that is undefined or infinite is sent as null."""

    model_config = ConfigDict(ser_json_inf_nan="null")


def example(body: dict[str, Any]) -> ConfigDict:
    """For the page at /docs."""
    return ConfigDict(json_schema_extra={"examples": [body]})


def unsent(schema: dict[str, Any]) -> None:
    """For a field that differs by being given: generated clients send every default they know."""
    words = f"{schema.get('description', '')} By default {schema.pop('default')}."
    schema["description"] = words.strip()


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must not hold line breaks or other control characters")
    return text


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


Number = float | None
Whole = Annotated[int, BeforeValidator(_not_boolean)]
Label = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_printable)]
Names = Annotated[
    list[str],
    BeforeValidator(lambda v: [v] if isinstance(v, str) else v or [], str | list[str] | None),
]
Probability = Annotated[float, Field(gt=0, lt=1)]
Seed = Annotated[Whole, Field(ge=0, lt=2**63)]
DerivedSeed = Annotated[Seed | None, Field(description="By default one derived from the job's.")]
