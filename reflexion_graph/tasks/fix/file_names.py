"""Find the names of files in the lines of a reply that stand between its edits."""

import re

MAX_LINE = 500

TAG = re.compile(r"</?([A-Za-z][\w:-]*+)(?:\s[^<>]*+)?/?>")

_EXTENSIONS = (
    "pyi?|[cm]?[jt]sx?|rs|go|java|kt|rb|php|cpp|cs|sh|sql|html|css|md|rst|txt|toml|json|ya?ml|ini|cfg"
)
_SURE_NAME = re.compile(rf"[\w.-]*+(?:/[\w.-]++)*/[\w.-]+\.\w+|[\w.-]+\.(?:{_EXTENSIONS})")
_NAME = re.compile(r"(?!.*\]\()[\w.@+~$/()\[\]-]*[./][\w.-]*\w|[A-Z]\w*file")
_NAME_WITH_SPACES = re.compile(r"[\w./ -]+\.\w+")
_ATTRIBUTE = re.compile(r"""\b(?:\w*path|\w*name|file|src)=["']?([^"'>]+)""")
_LABEL = re.compile(
    r"(?:(?:\d+\.|the|new|create|add|edit|update|in|file ?(?:name|path)?|path)[ :*`]+)+", re.IGNORECASE
)
_DECORATION = " \t#*`:\"'"


def name_on(line: str) -> str:
    """The path, if a line holds only that: perhaps as a heading, a comment, after a label or in a tag."""
    line = re.sub(r" \(lines? [\d-]+\)", "", line[:MAX_LINE]).replace("\\", "/")
    text = TAG.sub("", line).strip().removeprefix("// ")
    if not text and (attribute := _ATTRIBUTE.search(line)):
        text = attribute[1]
    bare = text.strip(_DECORATION)
    label = _LABEL.match(bare)
    for name in (bare, bare[label.end() :]) if label else (bare,):
        # A name with spaces differs from a sentence by its quotation marks, or by its first folder.
        is_set_off = f"`{name}`" in text or f'"{name}"' in text or "/" in name.partition(" ")[0]
        if _NAME.fullmatch(name) or (is_set_off and _NAME_WITH_SPACES.fullmatch(name)):
            return name
    return ""


def short_phrase_on(line: str) -> str:
    """A line such as "my notes.md" or "Fix notes.md". Only the project can tell if all of it is a name."""
    bare = line[:MAX_LINE].strip(_DECORATION)
    return bare if len(bare.split()) <= 3 and _NAME_WITH_SPACES.fullmatch(bare) else ""


def is_surely_a_file(word: str) -> bool:
    """Whether a word has a folder or a usual extension. `os.path` and `3.14` have neither."""
    return bool(_SURE_NAME.fullmatch(word))


def possible_names(line: str) -> list[str]:
    """The words of a sentence that could be paths. Only the project can tell which of them are."""
    line = line[-MAX_LINE:].replace("\\", "/")
    words = [word.rstrip(".") for word in re.findall(r"[\w./-]+", TAG.sub(" ", line))]
    return words if len(words) == 1 else [word for word in words if "." in word or "/" in word]
