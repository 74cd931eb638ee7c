import gzip
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from tests.builders import REPOSITORY_ROOT, write_file
from zsd.embeddings import gensim_installer
from zsd.embeddings.builder import build_class_embeddings
from zsd.embeddings.sources import embed_names, list_source_files
from zsd.utils.errors import InputError

WORD_VECTORS = {
    "cat": [1, 0],
    "hot_dog": [0, 2],
    "potted": [4, 0],
    "plant": [0, 4],
    "couch": [3, 3],
}
GLOVE_TEXT = "".join(f"{word} {x} {y}\n" for word, (x, y) in WORD_VECTORS.items())
TEXT_BY_FILENAME = {
    "glove.txt": GLOVE_TEXT,
    "word2vec.txt": "5 2\n" + GLOVE_TEXT,
    "windows.txt": "\ufeff" + GLOVE_TEXT.replace("\n", "\r\n"),
    "spaces.txt": GLOVE_TEXT.replace("_", " "),
    "space_token_first.txt": "  0.5 0.6\n" + GLOVE_TEXT,
    "whitespace_tokens.txt": "8 2\n" + GLOVE_TEXT + "  5 6\n\t 7 8\n\u00a0 9 9\n",
    "table.csv": "class,a,b\n" + GLOVE_TEXT.replace(" ", ","),
    "names_last.csv": "".join(f"{x},{y},{word},\n" for word, (x, y) in WORD_VECTORS.items()),
    "european.csv": "\ufeffclass;a;b\r\n" + GLOVE_TEXT.replace(" ", ";").replace("\n", ",0\r\n"),
}
CLASS_NAMES = ["Cat", "hot dog", "pottedplant", "sofa"]
EXPECTED_VECTORS = [[1, 0], [0, 2], [2, 2], [3, 3]]

CAN_BUILD_GENSIM = gensim_installer.AUTO_INSTALL_VARIABLE in os.environ and shutil.which("c++")
needs_gensim = pytest.mark.skipif(
    not (find_spec("gensim") or CAN_BUILD_GENSIM), reason="gensim is missing and cannot be built"
)


@pytest.mark.parametrize("filename", TEXT_BY_FILENAME)
def test_text_formats_give_the_same_vectors(tmp_path, filename):
    path = write_file(tmp_path / filename, TEXT_BY_FILENAME[filename])
    assert embed_names(str(path), CLASS_NAMES).vectors.tolist() == EXPECTED_VECTORS


def test_gzip_file_gives_the_same_vectors(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(GLOVE_TEXT.encode()))
    assert embed_names(str(tmp_path / "a.gz"), CLASS_NAMES).vectors.tolist() == EXPECTED_VECTORS


@needs_gensim
def test_binary_file_gives_the_same_vectors(tmp_path):
    """Under `./run` in a fresh environment, this builds gensim."""
    entries = [
        f"{word} ".encode() + np.array(vector, "<f4").tobytes()
        for word, vector in WORD_VECTORS.items()
    ]
    (tmp_path / "a.bin").write_bytes(b"\n".join([b"5 2", *entries]))
    assert embed_names(str(tmp_path / "a.bin"), CLASS_NAMES).vectors.tolist() == EXPECTED_VECTORS


def test_failed_gensim_build_names_its_requirements(monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", None)
    monkeypatch.setenv(gensim_installer.AUTO_INSTALL_VARIABLE, "1")
    monkeypatch.setattr(subprocess, "call", lambda *args, **kwargs: 1)
    with pytest.raises(InputError, match=r"exited with 1.*C\+\+ compiler"):
        embed_names("glove-wiki-gigaword-300", CLASS_NAMES)


def test_missing_gensim_affects_only_gensim_sources(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", None)
    monkeypatch.delenv(gensim_installer.AUTO_INSTALL_VARIABLE, raising=False)
    path = write_file(tmp_path / "a.txt", GLOVE_TEXT)
    assert embed_names(str(path), CLASS_NAMES).vectors.tolist() == EXPECTED_VECTORS
    with pytest.raises(InputError, match=r"needs gensim.*install-gensim"):
        embed_names("glove-wiki-gigaword-300", CLASS_NAMES)


def test_resolved_names_list_the_matched_words(tmp_path):
    path = write_file(tmp_path / "a.txt", GLOVE_TEXT)
    resolved_names = embed_names(str(path), CLASS_NAMES).resolved_names
    assert list(resolved_names.values()) == ["cat", "hot_dog", "potted + plant", "couch"]


@pytest.mark.parametrize(
    ("text", "class_name", "expected_message"),
    [
        (GLOVE_TEXT, "cta", "no vector for the class 'cta'. Did you mean 'cat'"),
        ("<!DOCTYPE html><html>", "cat", "a web page"),
        (GLOVE_TEXT[:-3], "cat", "line 5 has 1 numbers, not 2"),
        ("9 2\n" + GLOVE_TEXT, "cat", "truncated"),
        (GLOVE_TEXT.replace("\n", "\r"), "cat", "lines end with CR"),
        ("cat 0 0\n", "cat", "all zeros"),
    ],
)
def test_error_names_the_file_and_the_cause(tmp_path, text, class_name, expected_message):
    path = write_file(tmp_path / "a.txt", text)
    with pytest.raises(InputError, match=f"a.txt: .*{expected_message}"):
        embed_names(str(path), [class_name])


def test_unseen_class_with_duplicate_vector_is_rejected(tmp_path):
    write_file(tmp_path / "a.txt", GLOVE_TEXT)
    with pytest.raises(InputError, match="'sofa' and 'couch' get the same vector"):
        build_class_embeddings({"words": "a.txt"}, ["sofa"], ["couch"], [], tmp_path)


@pytest.mark.parametrize(
    ("source", "relative_path"), [("a.txt", "a.txt"), ("voc-glove", "vectors/voc-glove.txt")]
)
def test_listing_without_download_omits_absent_files(tmp_path, monkeypatch, source, relative_path):
    data_directory = tmp_path / "data"
    monkeypatch.setenv("ZSD_DATA", str(data_directory))
    assert list_source_files(source, data_directory, download=False) == []
    path = write_file(data_directory / relative_path, GLOVE_TEXT)
    assert list_source_files(source, data_directory, download=False) == [path]


def test_importing_sources_loads_no_slow_library():
    script = "import sys, zsd.embeddings.sources; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=REPOSITORY_ROOT, text=True)
    assert set(output.split()).isdisjoint({"gensim", "pandas", "requests", "torch", "transformers"})


def test_sentence_encoder_embeds_any_name(tmp_path):
    import transformers

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "panda", "dog"]
    tokenizer = transformers.BertTokenizer({token: index for index, token in enumerate(tokens)})
    tokenizer.save_pretrained(tmp_path)
    config = transformers.BertConfig(
        vocab_size=len(tokens), hidden_size=8, num_hidden_layers=1, num_attention_heads=2
    )
    transformers.BertModel(config).save_pretrained(tmp_path)

    vectors = embed_names(f"sentence:{tmp_path}", ["red panda", "red_panda", "dog"]).vectors
    assert np.array_equal(vectors[0], vectors[1])
    assert not np.allclose(vectors[0], vectors[2])

    token_vectors = embed_names(f"descriptions:{tmp_path}", ["red panda", "dog"]).vectors
    token_counts = token_vectors.any(axis=2).sum(axis=1)
    assert token_counts[0] == 2
    assert token_counts[1] > 5  # only "dog" has a description
