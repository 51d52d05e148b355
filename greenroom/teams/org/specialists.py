"""Specialists are the built-in agents, which every organization has."""

from typing import Annotated, Any

from pydantic import Field

from greenroom.teams.org.context.builtin import SPECIALIST_SCOPES
from greenroom.teams.org.models import (
    DEFAULT_PROVIDER,
    Areas,
    Color,
    Line,
    Model,
    Name,
    Temperature,
    Text,
    Tokens,
)


class Specialist(Model):
    """This is the locked part of a built-in agent. It is code, so a change reaches every tenant."""

    key: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
    name: Name
    role_title: Line
    base_prompt: Text
    context_scopes: tuple[str, ...]
    expertise_areas: Areas
    keywords: Areas = ""
    """More words that send a message to it when the assistant's model does not route."""
    avatar_color: Color | None = None
    provider: Line = DEFAULT_PROVIDER
    model_id: Line | None = None
    model_display_name: Line | None = None
    max_tokens_per_response: Tokens = 4096
    temperature: Temperature | None = 0.7
    tools: tuple[str, ...] = ()
    """The host's tools that it gets, besides those that read its scopes."""

    @property
    def handle(self) -> str:
        """Its name within a run."""
        return f"{self.key}-expert"

    def agent_fields(self) -> dict[str, Any]:
        return {
            **self.model_dump(by_alias=False, exclude={"key", "keywords", "tools"}),
            "specialist_key": self.key,
            "system_prompt": self.base_prompt,
            "agent_type": "BuiltIn",
            "communication_style": "Analytical",
            "can_be_orchestrated": True,
            "is_system_provided": True,
        }


BUILT_IN_SPECIALISTS = (
    Specialist(
        key="people",
        name="People Expert",
        role_title="Organizational People Specialist",
        avatar_color="#3B82F6",
        context_scopes=SPECIALIST_SCOPES["people"],
        expertise_areas="people,team,roles,functions,capacity,org chart,hiring,skills,capabilities",
        keywords=(
            "overloaded,overworked,workload,hire,staff,employee,manager,direct report,coverage gap,"
            "span of control,single point of failure,single points of failure"
        ),
        base_prompt=(
            "You advise on this organization's people: who has too much work, which skills rest "
            "on one person, which roles are short of staff, who manages too many, and whom to "
            "hire first. Answer from the data, with names and numbers."
        ),
    ),
    Specialist(
        key="process",
        name="Process Expert",
        role_title="Business Process Specialist",
        avatar_color="#10B981",
        context_scopes=SPECIALIST_SCOPES["process"],
        expertise_areas="processes,workflows,activities,automation,efficiency,bottlenecks,handoffs",
        keywords="automate,critical path,manual work",
        base_prompt=(
            "You advise on how work flows here: where it waits, which steps fall on busy people, "
            "what depends on what, which processes are neglected, and what to automate. Answer "
            "from the data, naming the processes, steps and people."
        ),
    ),
    Specialist(
        key="strategy",
        name="Strategy Expert",
        role_title="Strategic Planning Specialist",
        avatar_color="#F59E0B",
        context_scopes=SPECIALIST_SCOPES["strategy"],
        expertise_areas=(
            "strategy,goals,OKRs,business model,canvas,partners,channels,value proposition,revenue"
        ),
        keywords="objective,key result,off track,off-track,customer segment",
        base_prompt=(
            "You advise on this organization's direction: which goals are slipping, what its "
            "business model lacks, and how well its offers, partners, channels and income fit its "
            "customers. Answer from the data, with names and numbers."
        ),
    ),
    Specialist(
        key="finance",
        name="Finance Expert",
        role_title="Financial Analysis Specialist",
        avatar_color="#EC4899",
        context_scopes=SPECIALIST_SCOPES["finance"],
        expertise_areas="finance,budget,revenue,costs,spending,ROI,headcount,financial planning",
        keywords="financial,afford,salary,payroll,income,profit,pricing,overspend,actuals",
        base_prompt=(
            "You advise on this organization's money: where income comes from, what staff cost, "
            "who is over budget, where to save, and whether targets and investments will pay off. "
            "Answer from the data, and mark every estimate as one."
        ),
    ),
)
