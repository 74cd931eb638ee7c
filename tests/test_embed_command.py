import json

import pytest

from tests.builders import write_file
from zsd.cli import main


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_embed_prints_nearest_neighbors(capsys, tmp_path):
    write_file(tmp_path / "words.txt", "cat 1 0\ndog 0 1\nhorse 1 9\n")
    main(["embed", "words.txt", "--classes", "Dog"])
    assert capsys.readouterr().out.splitlines()[1] == "Dog    dog      horse 0.99, cat 0.00"


def test_embed_prints_vectors_as_json(capsys, tmp_path):
    write_file(tmp_path / "words.txt", "cat 1 0\ndog 0 1\n")
    main(["embed", "words.txt", "--classes", "dog,Cat", "--json"])
    assert json.loads(capsys.readouterr().out) == {"dog": [0, 1], "Cat": [1, 0]}
