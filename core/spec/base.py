"""What every section of a spec shares: closed sets of keys, and one plain message for each mistake."""

import unicodedata
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    WrapValidator,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from ..errors import listing, suggestion

OWN = "sparsinv"  # the type of an error whose message is already complete


def _detail(
    location: tuple[str | int, ...], message: str, found: object, kind: str = OWN
) -> InitErrorDetails:
    return {"type": PydanticCustomError(kind, "{text}", {"text": message}), "loc": location, "input": found}


def complaint(messages: Mapping[str, str]) -> ValidationError:
    """The error for a validator to raise, from a message for each dotted key that is wrong."""
    details = [_detail(tuple(key.split(".")), message, None) for key, message in messages.items()]
    return ValidationError.from_exception_data("spec", details)


class Section(BaseModel):
    """A frozen mapping of a spec. An unknown key is an error that suggests the nearest known one."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="wrap")
    @classmethod
    def _name_unknown_keys(cls, value: Any, handler: Callable[[Any], Self]) -> Self:
        if not isinstance(value, dict):
            return handler(value)
        unknown = [key for key in value if key not in cls.model_fields]
        details = [
            _detail((key,), f"unknown key. {suggestion(str(key), cls.model_fields)}", value[key])
            for key in unknown
        ]
        try:
            section = handler({key: item for key, item in value.items() if key not in unknown})
        except ValidationError as error:
            details += [
                _detail(each["loc"], each["msg"], each["input"], each["type"]) for each in error.errors()
            ]
        if details:
            raise ValidationError.from_exception_data("spec", details)
        return section


def tagged(
    key: str, choices: Mapping[str, Callable[[Any], Any]], default: str | None = None
) -> Callable[[Any], Any]:
    """Validate a mapping as the section that its `key` names."""

    def choose(value: Any) -> Any:
        if isinstance(value, Section):
            return value
        if not isinstance(value, dict):
            raise PydanticCustomError("model_type", "")
        tag = value.get(key, default)
        if tag is None:
            near = "".join(f" Is {each!r} a slip for it?" for each in value if key in str(each).casefold())
            raise complaint({key: f"this key is required. Choose from {listing(choices, 16)}.{near}"})
        if not isinstance(tag, str) or tag not in choices:
            raise complaint({key: f"{tag!r} is not known. {suggestion(str(tag), choices)}"})
        return choices[tag](value)

    return choose


def by_tag(key: str, *sections: type[Section]) -> dict[str, Callable[[Any], Any]]:
    """Each section's validator, by the default value of its `key`, as `tagged` takes them."""
    return {section.model_fields[key].default: section.model_validate for section in sections}


def expecting(what: str) -> WrapValidator:
    """A validator that gives one message for a union, where pydantic would give one for each member."""

    def validate(value: Any, handler: Callable[[Any], Any]) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise PydanticCustomError("expected", "Input should be {what}", {"what": what}) from None

    return WrapValidator(validate)


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _composed(text: str) -> str:
    """Compose accents as the table readers do, so that a name matches however it was typed."""
    return unicodedata.normalize("NFC", text)


OneOrMore = BeforeValidator(_as_list)
Auto = Literal["auto"]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(_composed)]
Names = Annotated[list[Name], OneOrMore]
File = Annotated[Path, expecting("the path of a file or folder")]
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Strength = Annotated[Annotated[float, Field(ge=0, le=1e30)] | Auto, expecting("a number ≥ 0, or auto")]
AutoCount = Annotated[Count | Auto, expecting("a whole number ≥ 1, or auto")]


class Source(Section):
    """Every kind of data takes these keys."""

    kind: str
    keep: Names = Field([], description="Features that are always in the model, without a penalty or a mask.")
