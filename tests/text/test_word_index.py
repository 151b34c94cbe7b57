import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from reflexion_graph import create_reflexion_agent, exact_match, react
from reflexion_graph.engine.text.index import SHORTLIST, WordIndex
from reflexion_graph.testing import ScriptedModel


@pytest.mark.parametrize(
    ("query", "meant", "other"),
    [
        ("부산항", "부산항은 한국에서 가장 큰 무역항이다", "항공 산업 부문"),
        ("부산항에서", "부산항은 크다", "오늘 날씨"),
        ("ท่าเรือ", "ท่าเรือกรุงเทพอยู่ที่คลองเตย", "อเร่าทื"),
        ("保修期多久", "本产品的保修期为三年。", "长期保存多种修理工具。"),
        ("東京の人口", "東京の人口は多い。", "京都の東に入口がある。"),
        ("किताब", "यह किताब नई है", "कातिब यहाँ है"),
        ("ПОРТ", "Этот порт открыт", "Сегодня дождь"),
        ("ميناء", "هذا ميناء كبير", "الطقس جميل"),
        ("Größe", "Die GRÖSSE stimmt", "Das Wetter"),
        ("running pumps", "The pump runs", "Tea is a drink"),
        ('words: NEAR("pump" NOT valve*) ^-', "The valve is near the pump", "Tea is a drink"),
    ],
)
def test_a_search_finds_the_document_with_the_querys_words_in_any_script(query, meant, other):
    documents = {"other": other, "meant": meant, "third": "Something else"}
    model = ScriptedModel([f"Search[{query}]", "Finish[x]"])
    agent = create_reflexion_agent(model, actor=react(documents=documents), evaluator=exact_match())
    result = agent.invoke({"task": {"prompt": "Find it.", "reference": "x"}})
    assert result["trials"][0]["steps"][0]["observation"].startswith(f"[meant] {meant}")


def test_no_query_or_text_is_read_as_syntax():
    chance = random.Random(0)
    pieces = [*"\"'*^:(){}+-,;\\\0\ud800\u0301\u0e31 三é", "AND", "OR", "NOT", "NEAR", "words:", "tea"]
    index = WordIndex({"harbour": "harbour"})
    for _ in range(300):
        noise = "".join(chance.choices(pieces, k=8))
        index.update({"noise": noise})
        assert "harbour" in index.search(f"{noise} harbour {noise}", 2)


def test_texts_are_added_replaced_and_removed_one_by_one():
    index = WordIndex()
    assert index.search("tea", 3) == []
    for key in "abc":
        index.update({key: "green tea"})
    assert index.search("tea", 2) == ["a", "b"]
    index.update({"a": "coffee", "b": None, "unknown": None})
    assert (index.search("tea", 3), index.search("coffee", 3)) == (["c"], ["a"])


def test_common_words_are_searched_when_the_rare_ones_find_too_little():
    index = WordIndex({at: "green" if at < SHORTLIST else "tea" for at in range(3 * SHORTLIST)})
    assert index.search("green tea", 1) == [0]
    assert index.search("green tea", 1, where=lambda at: at >= SHORTLIST) == [SHORTLIST]


def test_threads_can_add_and_search_at_once():
    index = WordIndex()

    def add_and_find(number):
        index.update({number: f"order n{number}"})
        return index.search(f"n{number}", 2)

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(add_and_find, range(200))) == [[number] for number in range(200)]
