"""Read the examples of a LangSmith dataset as rows."""

import base64
import mimetypes
import os
from typing import Any

from langsmith import Client
from langsmith.schemas import AttachmentInfo, Example
from langsmith.utils import LangSmithError, LangSmithNotFoundError, LangSmithRetry

from reflexion_graph.engine.text import without_secrets
from reflexion_graph.experiments.datasets.columns import langsmith_split
from reflexion_graph.experiments.datasets.rows import ATTACHED
from reflexion_graph.experiments.datasets.saving import ORIGIN

EXAMPLE_ID = "task_id"  # The column that has the example's id.

_PREFIX = "langsmith:"
# LangSmith limits the requests in a minute, so the pauses add up to more than that.
_RETRIES = LangSmithRetry(
    total=8,
    connect=2,
    read=2,
    status_forcelist=(429, 502, 503, 504),
    allowed_methods=None,
    backoff_factor=0.5,
    backoff_max=20,
    raise_on_status=False,
)


def retrying_client() -> Client:
    """A client that sends every run at once, and waits out a rate limit."""
    return Client(auto_batch_tracing=False, tracing_sampling_rate=1, retry_config=_RETRIES)


def dataset_name(source: object) -> str | None:
    """The NAME in `langsmith:NAME`. `None` for any other source."""
    name = str(source) if isinstance(source, str | os.PathLike) else ""
    return name.removeprefix(_PREFIX) if name.startswith(_PREFIX) else None


def dataset_rows(name: str) -> list[dict[str, Any]]:
    try:
        examples = list(retrying_client().list_examples(dataset_name=name, include_attachments=True))
    except LangSmithNotFoundError:
        raise ValueError(f"LangSmith has no dataset named {name!r}.") from None
    except LangSmithError as error:
        raise ValueError(
            f"LangSmith did not send the dataset {name!r}. Check LANGSMITH_API_KEY and LANGSMITH_ENDPOINT. "
            f"{without_secrets(str(error)):.200}"
        ) from None
    return [_as_row(each) for each in sorted(examples, key=lambda example: str(example.id))]


def _as_row(example: Example) -> dict[str, Any]:
    attachments = sorted((example.attachments or {}).items())
    optional = {
        "inputs": {key: value for key, value in (example.inputs or {}).items() if key != EXAMPLE_ID},
        "outputs": example.outputs,
        "metadata": example.metadata,
        "split": langsmith_split({"metadata": example.metadata}),
        ATTACHED: [_as_block(example, name, attachment) for name, attachment in attachments],
        ORIGIN: example.source_run_id and str(example.source_run_id),  # It may hold a real user's text.
    }
    return {EXAMPLE_ID: str(example.id)} | {key: value for key, value in optional.items() if value}


def _as_block(example: Example, name: str, attachment: AttachmentInfo) -> dict[str, Any]:
    """An attachment as one of LangChain's content blocks."""
    about = f"The attachment {name!r} of LangSmith's example {example.id}"
    try:
        content = attachment["reader"].read()
    except Exception as error:  # The SDK keeps a download's error until now. Its text has a signed address.
        raise ValueError(f"{about} could not be downloaded ({type(error).__name__}). Try again.") from None
    mime_type = attachment.get("mime_type") or mimetypes.guess_type(name)[0]
    if not mime_type:
        raise ValueError(f"{about} has no type. Upload it again with its mime_type.")
    kind = mime_type.partition("/")[0]
    if kind == "text" or mime_type == "application/json":
        try:
            return {"type": "text", "text": f"\n\n{name}:\n{content.decode('utf-8-sig')}"}
        except UnicodeDecodeError:
            raise ValueError(f"{about} is not in UTF-8. Upload it again in that encoding.") from None
    data = {"base64": base64.b64encode(content).decode(), "mime_type": mime_type}
    if kind in ("image", "audio", "video"):
        return {"type": kind, **data}
    return {"type": "file", **data, "extras": {"filename": name}}
