"""Keep API keys and passwords out of logs, checkpoints and child processes."""

import os
import re

_SECRET_NAME = re.compile(r"KEYS?(?:_|$)|TOKEN(?:_|$)|SECRET|PASSW|CREDENTIAL|^REFLEXION_DATABASE$", re.I)


def is_secret(name: str) -> bool:
    """Whether an environment variable of this name is likely to hold a key."""
    return bool(_SECRET_NAME.search(name))


def without_secrets(text: str) -> str:
    """Blank out the environment's keys, and passwords in URLs. Providers repeat them in errors."""
    for name, value in os.environ.items():
        if len(value) >= 8 and is_secret(name):
            text = text.replace(value, f"[{name}]")
    return re.sub(r"(://[^/:@\s]*:)[^/\s]+@", r"\1[password]@", text)
