"""What a role is given when the agent has no model."""

from typing import Any, NoReturn

from langchain_core.language_models import BaseChatModel


class MissingModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "missing"

    def _generate(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError("This role needs a model. Pass one to the factory, or name one in the Context.")
