"""Seeded properties of the chunks: they cover the input exactly, fit their limit, and stay put."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gembridge.analysis.whole.chunking import Chunker
from gembridge.analysis.whole.cutting import ChunkLayout, Cutter
from gembridge.corpus import texts
from gembridge.corpus.texts import Texts
from gembridge.models.gemini.profile import GEMINI
from gembridge.models.tokens import Estimator
from gembridge.sources.documents import TextDocument

WORDS = ["retry", "disk", "2026", "磁盘已满", "🙂", "naïve", "{};", "x" * 90, ""]
SEEDS = st.integers(0, 2**32)
CAPACITIES = st.integers(100, 1500)
OVERLAPS = st.sampled_from([0, 0.02, 0.2, 0.5])


def lines_from(rng, count, longest):
    def line():
        return rng.choice([" ", ""]).join(rng.choices(WORDS, k=rng.choice([0, 1, 5, 5, longest])))

    return [f"{rng.randrange(10**6)} {line()}\n" for _ in range(count)]


def files_from(rng, longest):
    return {f"{n}.txt": lines_from(rng, rng.choice([1, 3, 20, 60]), longest) for n in range(rng.randint(1, 6))}


@pytest.fixture(scope="module", autouse=True)
def small_blocks(tmp_path_factory):
    global TEXTS
    TEXTS = Texts(str(tmp_path_factory.mktemp("texts")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(texts, "BLOCK_BYTES", 700)
        yield


def cut(files, capacity, overlap, remembered=None):
    """Each chunk with its text, and the layout."""
    documents = [
        TextDocument(label=name, origin=name, text=TEXTS.put("".join(lines).encode())) for name, lines in files.items()
    ]
    cutter = Cutter(TEXTS, Estimator(), GEMINI.media, capacity, overlap, remembered or ChunkLayout())
    chunks, layout = Chunker(TEXTS, cutter).cut(documents)
    return [(chunk, TEXTS.join(chunk.spans)) for chunk in chunks], layout


def assert_covered(files, chunks):
    rebuilt = dict.fromkeys(files, b"")
    for chunk, text in chunks:
        for part in chunk.texts:
            body, before = text[part.start : part.end], rebuilt[part.label]
            assert body.decode()
            assert before.endswith(body[: part.repeated])
            assert part.line == 1 + before.count(b"\n", 0, len(before) - part.repeated)
            rebuilt[part.label] += body[part.repeated :]
            assert part.last_line == 1 + rebuilt[part.label][:-1].count(b"\n")
    assert rebuilt == {name: "".join(lines).encode() for name, lines in files.items()}


@settings(max_examples=40)
@given(SEEDS, CAPACITIES, OVERLAPS, st.integers(2, 5))
@pytest.mark.slow
def test_chunks_fit_and_cover_the_input_exactly_and_so_do_their_pieces(seed, capacity, overlap, pieces):
    files = files_from(random.Random(seed), longest=80)
    chunks, _ = cut(files, capacity, overlap)

    assert_covered(files, chunks)
    assert all(Estimator().expected(chunk.tally) <= capacity for chunk, _ in chunks)
    assert_covered(files, [(piece, text) for chunk, text in chunks for piece in chunk.split(text, pieces, overlap)])


@pytest.mark.slow
@settings(max_examples=40)
@given(SEEDS, CAPACITIES, OVERLAPS)
def test_old_cuts_still_cover_an_input_that_has_changed_in_any_way(seed, capacity, overlap):
    rng = random.Random(seed)
    files = files_from(rng, longest=80)
    _, layout = cut(files, capacity, overlap)
    for lines in files.values():
        start = rng.randrange(len(lines))
        lines[start : start + rng.choice([0, 1, 50])] = lines_from(rng, rng.choice([1, 30]), longest=80)
    chunks, _ = cut(files, capacity, overlap, layout)

    assert_covered(files, chunks)
    assert all(Estimator().expected(chunk.tally) <= capacity for chunk, _ in chunks)


@settings(max_examples=80)
@given(SEEDS, st.integers(500, 1500))
@pytest.mark.slow
def test_a_few_added_lines_change_at_most_two_chunks(seed, capacity):
    rng = random.Random(seed)
    files = files_from(rng, longest=5)
    before, layout = cut(files, capacity, 0.02)
    lines = rng.choice(list(files.values()))
    at = rng.randint(0, len(lines))
    lines[at:at] = lines_from(rng, rng.randint(1, 4), longest=5)
    after, _ = cut(files, capacity, 0.02, layout)

    assert len(own_texts(after) - own_texts(before)) <= 2
    # A third is new only if the edit both overfills a chunk and lies in the lines that the next one repeats.
    assert len({chunk.digest for chunk, _ in after} - {chunk.digest for chunk, _ in before}) <= 3


@pytest.mark.parametrize(("lines", "chunks", "files_cut"), [(52, 6, 5), (45, 5, 0)])
def test_a_file_that_a_chunk_could_hold_is_cut_only_to_save_requests(lines, chunks, files_cut):
    files = {f"{n}.txt": ["1234567890" * 2 + "\n"] * lines for n in range(10)}
    made, _ = cut(files, 2200, 0.02)

    assert_covered(files, made)
    assert (len(made), sum(chunk.texts[0].continued for chunk, _ in made)) == (chunks, files_cut)


def own_texts(chunks):
    return {text[chunk.texts[0].repeated :] for chunk, text in chunks}


@pytest.mark.parametrize("is_remembered", [False, True])
def test_a_cancel_is_looked_for_between_any_two_cuts(monkeypatch, is_remembered):
    documents = [TextDocument(label="a", origin="a", text=TEXTS.put(b"".join(b"word%d " % n for n in range(20_000))))]
    events, read = [], type(TEXTS).read

    def cut_again(layout):
        cutter = Cutter(
            TEXTS, Estimator(), GEMINI.media, 4000, 0.05, layout, check_cancelled=lambda: events.append("|")
        )
        return Chunker(TEXTS, cutter).cut(documents)

    layout = cut_again(ChunkLayout())[1] if is_remembered else ChunkLayout()
    monkeypatch.setattr(type(TEXTS), "read", lambda *arguments: events.append("r") or read(*arguments))
    assert len(cut_again(layout)[0]) > 20 and "rrrr" not in "".join(events)


def test_the_room_for_edits_is_given_up_rather_than_spend_a_request_on_a_few_lines():
    def lines_in_chunks(lines):
        made, _ = cut({"a.txt": ["123456789\n"] * lines}, 10_000, 0)
        return [text.count(b"\n") for _, text in made]

    usual = lines_in_chunks(6000)[0]

    assert lines_in_chunks(3 * usual)[0] == lines_in_chunks(3 * usual + 50)[0] == usual
    assert [len(lines_in_chunks(3 * usual + more)) for more in (0, 8, 50)] == [3, 3, 4]
