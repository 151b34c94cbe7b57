import random
import zlib
from pathlib import Path

import pytest

from reflexion_graph.engine.text import decode


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        *(
            ("utf-8", text)
            for text in ("", "é", "三年", "👍", "~{ab~}", "key+ZeVnLIqe-x", '# coding: latin-1\n"é"')
        ),
        pytest.param("utf-8", "x" * 300_000 + "é", id="a late accent"),
        ("utf-8-sig", "a"),
        ("utf-16", "三年"),
        ("utf-16-le", "Bananas bend in the sun."),
        ("cp1250", "question,answer\nKdy?,večer\n"),
        ("cp1250", "Zażółć gęślą jaźń"),
        ("cp1252", "Größe: 5 €"),
        ("cp1252", "“quoted” text"),
        ("gb18030", "问题,答案\n多久?,三年\n"),
        ("cp932", "こんにちは、世界"),
        ("mac-roman", "Le café est très bon à Paris."),
    ],
)
def test_a_file_is_read_in_the_encoding_that_it_was_saved_in(encoding, text):
    assert decode(text.encode(encoding), Path("a.txt")) == text


@pytest.mark.parametrize(
    "content",
    [b"\x89PNG\0", b"a\0b", zlib.compress(b"hello" * 50), random.Random(0).randbytes(5000)],
    ids=len,
)
def test_a_binary_file_is_refused_by_name(content):
    with pytest.raises(ValueError, match=r"a\.bin: not a text file"):
        decode(content, Path("a.bin"))
