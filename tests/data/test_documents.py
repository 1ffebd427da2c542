from concurrent.futures import ThreadPoolExecutor

import pytest

from ptrue.data.documents import Documents, cut_passages
from ptrue.errors import InputError

FILES = {
    "refunds.md": "# Refunds\n\nRefunds take five days. Parcels must be unopened.",
    "deep/er/shipping.RST": "Parcels ship from Oslo's harbour. Heavy parcels go by rail.",
    "fr.txt": "L'école ouvre à huit heures.",
    "zh.txt": "退款需要五天时间。",
    "ru.txt": "Доставка занимает неделю.",
    "hi.txt": "दुकान सोमवार को बंद है।",
}


def write(folder, files):
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


@pytest.fixture
def documents(tmp_path):
    others = dict.fromkeys([".draft.md", ".git/notes.txt", "code.py"], "skipped")
    return Documents(write(tmp_path, FILES | others | {"empty.txt": ""}))


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("How long do REFUNDS take?", "refunds.md"),
        ("Oslo", "deep/er/shipping.RST"),
        ("ecole", "fr.txt"),
        ("退款要多久", "zh.txt"),
        ("доставка", "ru.txt"),
        ("सोमवार", "hi.txt"),
    ],
)
def test_only_passages_that_share_a_word_are_found(documents, query, name):
    assert documents.search(query, 10) == [FILES[name]]


@pytest.mark.parametrize("query", ["", "?!", "zebra", "skipped"])
def test_a_query_may_find_nothing(documents, query):
    assert documents.search(query, 3) == []


def test_the_best_passage_comes_first(documents):
    both = [FILES["deep/er/shipping.RST"], FILES["refunds.md"]]
    assert documents.search("heavy parcels", 5) == both
    assert documents.search("unopened parcels", 1) == both[1:]
    with pytest.raises(InputError, match="at least 1"):
        documents.search("parcels", 0)


def test_threads_share_it_and_nothing_is_printed(tmp_path, capfd):
    documents = Documents(write(tmp_path, {f"{i}.txt": f"code x{i}" for i in range(50)}))
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda i: documents.search(f"code x{i}", 1), range(50)))
    assert found == [[f"code x{i}"] for i in range(50)]
    assert capfd.readouterr() == ("", "")


SENTENCE = "One two three four five six seven eight nine ten eleven end."


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("\n\n".join([" ".join([SENTENCE] * 7)] * 3), [84, 84, 84]),
        (" ".join([SENTENCE] * 20), [96, 96, 48]),
        ("\n\n".join([SENTENCE] * 10), [96, 24]),
        (f"{SENTENCE} {SENTENCE} {SENTENCE}\n\n# Next\n\n{SENTENCE}", [36, 14]),
    ],
    ids=["paragraphs", "sentences", "short paragraphs", "heading"],
)
def test_passages_are_about_100_words_and_end_with_a_sentence(text, sizes):
    passages = list(cut_passages(text))
    assert [len(passage.split()) for passage in passages] == sizes
    assert all(passage.endswith("end.") for passage in passages)


@pytest.mark.parametrize("unit", ["word ", "a, b\n", "退款", "退款需要五天。", "x" * 20, "a退 "])
def test_text_with_no_bounds_is_still_cut_and_nothing_is_lost(unit):
    passages = list(cut_passages(unit * 1000))
    assert len(passages) >= 5
    assert "".join("".join(passages).split()) == "".join(unit.split()) * 1000


def test_the_digest_follows_names_and_contents_but_not_place_or_encoding(tmp_path):
    def digest(place, files):
        return Documents(write(tmp_path / place, files)).digest

    first = digest("a", {"x/é.txt": "Café\nopen"})
    assert first == digest(".b/c", {"x/e\u0301.txt": "\ufeffCafe\u0301\r\nopen\r\n", ".x.md": "y"})
    assert first != digest("d", {"y/é.txt": "Café\nopen"})
    assert first != digest("e", {"x/é.txt": "Café\nshut"})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "is not a folder"),
        ({"a.pdf": "text"}, "holds no text"),
        ({"a.txt": " \n", "b.md": "---"}, "holds no text"),
        ({"a.txt": "fine", "old.txt": "café".encode("latin-1")}, r"old\.txt is not UTF-8"),
        ({"wide.txt": "text".encode("utf-16-le")}, r"wide\.txt is not UTF-8"),
    ],
)
def test_an_unusable_folder_is_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        Documents(write(tmp_path / "docs", files))


def test_a_broken_link_is_named(tmp_path):
    (tmp_path / "gone.txt").symlink_to(tmp_path / "absent")
    with pytest.raises(InputError, match=r"Cannot read .*gone\.txt"):
        Documents(tmp_path)


def test_a_folder_past_the_limit_is_refused_before_it_is_read(tmp_path):
    for name in ("a.txt", "b.txt"):
        with (tmp_path / name).open("wb") as file:
            file.truncate(10_000_001)
    with pytest.raises(InputError, match="more than 20 MB"):
        Documents(tmp_path)
