import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teamwright.search import words
from teamwright.search.passages import cut
from teamwright.search.words import WordIndex, best_of

TEXTS = {
    "snake": "get_order_status",
    "camel": "createHTTPInvoice",
    "english": "The café refunded two cats.",
    "taxi": "Syntax of the taxi.",
    "band": "The Who",
    "chinese": "顾客可以在三十天内申请退货。",
    "japanese": "パスワードを変更する方法",
    "korean": "배송비는 무료입니다",
    "thai": "ลูกค้าสามารถคืนสินค้าได้",
    "russian": "Стоимость доставки",
    "german": "Rechnungen für die Straße",
    "hindi": "किताब वापस करें",
    "arabic": "كِتَاب",
}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("orderStatus", ["snake"]),
        ("http invoices", ["camel"]),
        ("What is the CAFE's refund?", ["english"]),
        ("cat", ["english"]),
        ("tax", []),
        ("Who won the regatta?", []),
        ("who", ["band"]),
        ("退货运费", ["chinese"]),
        ("ﾊﾟｽﾜｰﾄﾞ", ["japanese"]),
        ("배송비", ["korean"]),
        ("คืนสินค้า", ["thai"]),
        ("доставка", ["russian"]),
        ("Rechnung", ["german"]),
        ("strasse", ["german"]),
        ("किताब", ["hindi"]),
        ("كتاب", ["arabic"]),
        ('cats" NEAR( * ^', ["english"]),
        ("?!", []),
    ],
)
def test_texts_are_found_by_their_words(query, expected):
    assert [list(TEXTS)[position] for position in WordIndex(TEXTS.values()).best(query, 5)] == expected


def test_a_rare_word_weighs_more():
    index = WordIndex(["A policy, the policy.", "Tax is due.", "Policy.", "Other policy.", "Cats.", "Dogs.", "Hens."])
    assert index.best("policy on tax", 1) == [1]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(st.characters() | st.sampled_from(" \n.\ud800\0")), st.integers(1, 30))
def test_any_text_can_be_cut_and_searched(text, size):
    passages = list(cut(text, size))
    assert all(0 < len(passage.text) <= size and text.startswith(passage.text, passage.offset) for passage in passages)
    assert "".join("".join(passage.text for passage in passages).split()) == "".join(text.split())
    assert WordIndex([f"{text} needle"]).best(f"needle {text}", 5) == [0]


def test_a_passage_ends_at_the_best_place():
    text = "One two. Three four.\n\nFive or six. Seven eight nine ten."
    assert [passage.text for passage in cut(text, 27)] == ["One two. Three four.", "Five or six.", text[35:]]


def test_one_search_of_a_long_text_indexes_little_of_it(monkeypatch):
    indexed, spelt = [], words.spelt
    monkeypatch.setattr(words, "spelt", lambda text: indexed.append(text) or spelt(text))
    assert best_of([*["A catalogue of dogs."] * 150, "The cat is asleep."], "cats", 3)[0] == 150
    assert len(indexed) == 50
