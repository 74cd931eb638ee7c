"""Attribute tables as pandas, R and spreadsheets write them."""

import pandas as pd
import pytest

from tests.builders import write_file
from zsd.embeddings.sources import embed_names
from zsd.utils.errors import InputError

NAMES = ["kiwi", "sea lion", "crab"]
VECTORS = [[2, 0.5], [4, 0], [10, 1.25]]
FRAME = pd.DataFrame(VECTORS, columns=["legs", "speed"]).assign(name=NAMES)
UNNAMED_FRAME = pd.DataFrame(VECTORS, index=NAMES)
TEXT_BY_LAYOUT = {
    "index": FRAME.to_csv(),
    "filtered index": FRAME.set_axis([7, 3, 12]).to_csv(),
    "index saved twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "reset index": FRAME.reset_index().to_csv(index=False),
    "names as index": FRAME.set_index("name").to_csv(),
    "names as index and column": FRAME.set_index("name", drop=False).to_csv(),
    "numbered columns": UNNAMED_FRAME.to_csv(),
    "numbered columns and index": pd.DataFrame(VECTORS).assign(name=NAMES).to_csv(),
    "transposed": FRAME.set_index("name").T.to_csv(),
    "transposed with index": FRAME.T.to_csv(),
    "transposed with numbered rows": UNNAMED_FRAME.T.to_csv(),
    "transposed without labels": UNNAMED_FRAME.T.to_csv(index=False),
    "transposed with title": "Traits\n\n" + FRAME.set_index("name").T.to_csv(),
    "id last": FRAME.assign(class_id=[5, 9, 2]).to_csv(index=False),
    "text id": FRAME.set_axis(["n01", "n02", "n03"]).to_csv(index_label="ID"),
    "notes": FRAME.assign(Notes=["", "checked", ""]).to_csv(),
    "integer label": FRAME.to_csv(index_label="label"),
    "row number": FRAME.to_csv(index_label="No."),
    "semicolons": FRAME.to_csv(sep=";", decimal=","),
    "tabs and decimal commas": FRAME.to_csv(sep="\t", decimal=","),
    "quoted decimal commas": FRAME.to_csv(decimal=","),
    "title and footer": "Exported;2024\n\n" + FRAME.to_csv(sep=";") + "\nSource: a, b\n",
    "R write.csv": '"","name","a","b"\n"1","kiwi",2,0.5\n"2","sea lion",4,0\n"3","crab",10,1.25\n',
    "R write.table": '"name","a","b"\n"1","kiwi",2,0.5\n"2","sea lion",4,0\n"3","crab",10,1.25\n',
    "id without header": "1,kiwi,2,0.5\n2,sea lion,4,0\n3,crab,10,1.25\n",
    "short column names": ",animal,x,y\n1,kiwi,2,0.5\n2,sea lion,4,0\n3,crab,10,1.25\n",
    "percentages": "name,a,b\nkiwi,2,50%\nsea lion,4,0%\ncrab,10,125%\n",
}


def read_vectors(directory, text, names):
    return embed_names(str(write_file(directory / "a.csv", text)), names).vectors.tolist()


@pytest.mark.parametrize("layout", TEXT_BY_LAYOUT)
def test_layouts_give_the_same_vectors(tmp_path, layout):
    assert read_vectors(tmp_path, TEXT_BY_LAYOUT[layout], NAMES) == VECTORS
    assert read_vectors(tmp_path, TEXT_BY_LAYOUT[layout], ["Crab"]) == VECTORS[2:]


@pytest.mark.parametrize("header", ["", "name,flies,swims\n", "animal,flies,swims\n"])
@pytest.mark.parametrize(
    ("true", "false"),
    [
        ("TRUE", "FALSE"),
        ("True", "False"),
        ("T", "F"),
        ("yes", "no"),
        ("WAHR", "FALSCH"),
        ("x", ""),
        ("1", ""),
    ],
)
def test_booleans_are_0_and_1(tmp_path, header, true, false):
    text = f"{header}bat,{true},{false}\ncod,{false},{true}\n"
    assert read_vectors(tmp_path, text, ["bat", "cod"]) == [[1, 0], [0, 1]]


@pytest.mark.parametrize("header", ["", "id,name,flies\n"])
def test_single_boolean_attribute_follows_an_id(tmp_path, header):
    assert read_vectors(tmp_path, f"{header}1,bat,yes\n2,cod,no\n", ["bat"]) == [[1]]


@pytest.mark.parametrize("cell", ["1,500.25", "1.500,25", "1\u00a0500,25", "1'500.25"])
def test_unambiguous_thousands_separator_is_read(tmp_path, cell):
    assert read_vectors(tmp_path, f"name;mass\nbat;{cell}\n", ["bat"]) == [[1500.25]]


def test_transposed_table_is_not_read_as_words_of_the_names(tmp_path):
    text = ",red cube,red ball\nred,1,1\ncube,1,0\nball,0,1\n"
    assert read_vectors(tmp_path, text, ["red cube", "red ball"]) == [[1, 1, 0], [1, 0, 1]]


def test_attribute_named_like_a_class_does_not_transpose(tmp_path):
    text = "name,orange,round\norange,1,2\nbanana,0,3\n"
    assert read_vectors(tmp_path, text, ["orange"]) == [[1, 2]]


def test_attributes_that_resemble_ids_are_kept(tmp_path):
    text = "name,solid,index finger,X\nbat,1,0,3\ncod,2,1,4\n"
    assert read_vectors(tmp_path, text, ["cod"]) == [[2, 1, 4]]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("name,a,b\nbat,1,\ncod,0,2\n", r"line 2, column 3 \('b'\): the value is missing"),
        ("name,a,b\ncod,0,2\nbat,NA,NA\n", r"line 3, column 2 \('a'\): the value is missing"),
        (",bat,cod\na,,2\nb,1,0\n", r"column 2, line 2 \('a'\): the value is missing"),
        ("name,a,b\nbat,few,1\ncod,1,2\n", r"line 2, column 2 \('a'\): 'few' is neither"),
        ("name,a,color\nbat,1,brown\n", r"column 3 \('color'\) has text such as 'brown'"),
        ('name,a,b\nbat,"1,200",0.5\n', "'1,200' may have a thousands separator"),
        ("name;a;b\nbat;1.200;0,5\n", "'1.200' may have a thousands separator"),
        ("id,a,b\n1,2,3\n", "has no column of class names"),
        ("0,2,bat\n1,4,cod\n2,4,eel\n", "column 1 counts from 0 to 2, so it may be an index"),
    ],
)
def test_ambiguous_table_is_rejected(tmp_path, text, expected_message):
    with pytest.raises(InputError, match=f"a.csv: .*{expected_message}"):
        read_vectors(tmp_path, text, ["bat"])
