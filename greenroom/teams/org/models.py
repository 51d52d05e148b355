"""These are an organization's agents. Fields are snake_case in Python and camelCase in JSON."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, Literal, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import InitErrorDetails, PydanticCustomError

from greenroom import Clock, InvalidInput
from greenroom.teams.org.wording import in_plain_words

T = TypeVar("T")

DEFAULT_PROVIDER = "default"
MAX_PAGE = 200
PageSize = Annotated[int, Field(ge=1, le=MAX_PAGE)]


class Model(BaseModel):
    """This is the base of this team's models: frozen, and camelCase in JSON."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        json_schema_serialization_defaults_required=True,
        use_attribute_docstrings=True,
        extra="forbid",
        frozen=True,
    )

    @classmethod
    def parse(cls, value: "Self | Mapping[str, Any]") -> Self:
        """Like `model_validate`, but raises `InvalidInput`."""
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            problems = (
                f"{'.'.join(map(str, each['loc'])):.80}: {in_plain_words(each)}".removeprefix(": ")
                for each in error.errors()[:10]
            )
            raise InvalidInput("; ".join(problems)) from None


class Page(Model, Generic[T]):
    """This is one page of a list."""

    items: tuple[T, ...]
    next_cursor: str | None = None
    """Pass it as `cursor` for the next page."""


class LockedFields(InvalidInput):
    """A change touched fields that cannot be edited. `fields` names them as JSON does."""

    def __init__(self, fields: Sequence[str], why: str) -> None:
        super().__init__(f"{', '.join(fields)} cannot be changed: {why}")
        self.fields = tuple(fields)


def now(clock: Clock) -> datetime:
    return datetime.fromtimestamp(clock.now(), UTC)


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    if not line or any(letter < " " for letter in line):
        raise ValueError("it must have some text, and no control characters")
    return line


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it must not be blank")
    return text


def _joined(areas: Any) -> Any:
    is_list = isinstance(areas, list | tuple) and all(isinstance(each, str) for each in areas)
    return ",".join(areas) if is_list else areas


Line = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_one_line)]
Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_one_line)]
Text = Annotated[str, Field(min_length=1, max_length=32_000), AfterValidator(_not_blank)]
Instructions = Annotated[str, Field(max_length=32_000)]
Color = Annotated[str, Field(pattern=r"^#([0-9a-fA-F]{3}){1,2}$")]
Url = Annotated[str, Field(pattern=r"^https?://\S+$", max_length=2000)]
Areas = Annotated[str, Field(max_length=2000), BeforeValidator(_joined)]
Tokens = Annotated[int, Field(ge=1, le=1_000_000)]
Temperature = Annotated[float, Field(ge=0, le=2)]
Order = Annotated[int, Field(ge=-1_000_000, le=1_000_000)]
Assertiveness = Annotated[int, Field(ge=0, le=100)]
Seniority = Annotated[int, Field(ge=1, le=5)]

AgentType = Literal["BuiltIn", "Custom"]
CommunicationStyle = Literal["Formal", "Casual", "Direct", "Diplomatic", "Analytical"]
ReactionTendency = Literal[
    "Supportive", "Critical", "Balanced", "DevilsAdvocate", "ConsensusBuilder"
]


_CHOICES = (*get_args(AgentType), *get_args(CommunicationStyle), *get_args(ReactionTendency))
_ONLY_BUILT_IN = (
    "specialist_key",
    "context_scopes",
    "context_scopes_json",
    "base_prompt",
    "is_system_provided",
)


class _AgentForm(Model):
    """This base takes an agent's values as forms and other languages send them."""

    @field_validator(
        "agent_type", "communication_style", "reaction_tendency", mode="before", check_fields=False
    )
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        text = value.lower() if isinstance(value, str) else None
        return next((choice for choice in _CHOICES if choice.lower() == text), value)

    @field_validator(
        "avatar_url",
        "avatar_color",
        "model_id",
        "model_display_name",
        mode="before",
        check_fields=False,
    )
    @classmethod
    def _blank_is_none(cls, value: Any) -> Any:
        return None if isinstance(value, str) and not value.strip() else value


class _AgentFields(_AgentForm):
    """These are the fields that a new agent and a stored one share."""

    name: Name
    """Unique in the organization, in any letter case."""
    role_title: Line
    system_prompt: Text
    custom_instructions: Instructions | None = None
    """Appended to the prompt."""
    avatar_url: Url | None = None
    avatar_color: Color | None = None
    provider: Line = DEFAULT_PROVIDER
    """The name of one of the runtime's endpoints."""
    model_id: Line | None = None
    """Null asks for the endpoint's own model."""
    model_display_name: Line | None = None
    max_tokens_per_response: Tokens = 4096
    temperature: Temperature | None = 0.7
    """Null sends none, for models that refuse one."""
    is_active: bool = True
    sort_order: Order = 0
    assertiveness: Assertiveness = 50
    communication_style: CommunicationStyle = "Direct"
    reaction_tendency: ReactionTendency = "Balanced"
    expertise_areas: Areas | None = None
    """Words and phrases, separated by commas."""
    seniority_level: Seniority = 3
    asks_questions: bool = False
    gives_brief_acknowledgments: bool = True
    can_call_built_in_agents: bool = False
    can_be_orchestrated: bool = False


class NewAgent(_AgentFields):
    """This is a custom agent to create."""

    agent_type: Literal["Custom"] = "Custom"

    @model_validator(mode="before")
    @classmethod
    def _is_not_built_in(cls, given: Any) -> Any:
        """A built-in agent's fields may be sent empty, as by a client with one type for both."""
        if not isinstance(given, Mapping):
            return given
        spellings = {*_ONLY_BUILT_IN, *map(to_camel, _ONLY_BUILT_IN)}
        faults = [name for name in given if name in spellings and given[name]]
        faults += [n for n in ("agentType", "agent_type") if str(given.get(n)).lower() == "builtin"]
        if faults:  # Not a `ValueError`, which would blame the whole body.
            why = PydanticCustomError("built_in", "only custom agents can be created")
            errors = [InitErrorDetails(type=why, loc=(name,), input=given[name]) for name in faults]
            raise ValidationError.from_exception_data(cls.__name__, errors)
        return {name: value for name, value in given.items() if name not in spellings}


class OrgAgent(_AgentFields):
    """This is a built-in specialist or a custom agent."""

    id: str
    organization_id: str
    agent_type: AgentType = "Custom"
    specialist_key: str | None = None
    context_scopes: tuple[str, ...] = ()
    base_prompt: str | None = None
    is_system_provided: bool = False
    created_at: datetime
    updated_at: datetime


class AgentChanges(_AgentForm):
    """These are changes to an agent. Omitted fields stay, and a locked one may repeat its value."""

    name: Name | None = None
    role_title: Line | None = None
    system_prompt: Text | None = None
    custom_instructions: Instructions | None = None
    avatar_url: Url | None = None
    avatar_color: Color | None = None
    provider: Line | None = None
    model_id: Line | None = None
    model_display_name: Line | None = None
    max_tokens_per_response: Tokens | None = None
    temperature: Temperature | None = None
    is_active: bool | None = None
    sort_order: Order | None = None
    assertiveness: Assertiveness | None = None
    communication_style: CommunicationStyle | None = None
    reaction_tendency: ReactionTendency | None = None
    expertise_areas: Areas | None = None
    seniority_level: Seniority | None = None
    asks_questions: bool | None = None
    gives_brief_acknowledgments: bool | None = None
    can_call_built_in_agents: bool | None = None
    can_be_orchestrated: bool | None = None
    id: str | None = None
    organization_id: str | None = None
    agent_type: AgentType | None = None
    specialist_key: str | None = None
    context_scopes: tuple[str, ...] | None = None
    base_prompt: str | None = None
    is_system_provided: bool | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None
    """Ignored, so that an agent can be sent back as it was read."""
