"""The class vectors that earlier papers released, from their repositories at fixed commits."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zsd.structures.class_names import COCO_CLASSES, VOC_CLASSES, VOC_TO_COCO
from zsd.utils.errors import InputError
from zsd.utils.files import Array, write_text
from zsd.utils.workspace import get_data_directory

_GITHUB_URL = "https://raw.githubusercontent.com"
_RAHMAN_URL = (
    f"{_GITHUB_URL}/salman-h-khan/PL-ZSD_Release/43e503ebb56ad0afb83345573e0843bdf63991da/MSCOCO"
)
_ZHU_URL = (
    f"{_GITHUB_URL}/pengkaizhu/zsd_dataset/93346dd7e21c9fae407a86d4e76423a9260bc54d/attributes"
)

# fmt: off
_RAHMAN_UNSEEN = (
    "airplane", "train", "parking meter", "cat", "bear", "suitcase", "frisbee", "snowboard", "fork",
    "sandwich", "hot dog", "toilet", "mouse", "toaster", "hair drier",
)
# fmt: on
_RAHMAN_SEEN = tuple(name for name in COCO_CLASSES if name not in _RAHMAN_UNSEEN)
_RAHMAN_CLASSES = _RAHMAN_SEEN + _RAHMAN_UNSEEN


@dataclass(frozen=True)
class Release:
    """A published matrix of class vectors, which has no class names in it."""

    url: str
    md5: str
    classes: tuple[str, ...]  # in the order of the matrix
    # If set, a comma-separated column per class; otherwise a space-separated row per class.
    has_class_per_column: bool = True


_GLOVE = Release(f"{_RAHMAN_URL}/word_glo.txt", "0446038dfb45b64d235ad4db28a3842e", _RAHMAN_CLASSES)
_WORD2VEC = Release(
    f"{_RAHMAN_URL}/word_w2v.txt", "9b683d912c59d6444653cb80d0b45d06", _RAHMAN_CLASSES
)
_FASTTEXT = Release(f"{_RAHMAN_URL}/word_ftx.txt", "c339723bdb19c44fa798746a8aef14a7", COCO_CLASSES)
RELEASES = {
    "voc-attributes": Release(
        f"{_ZHU_URL}/voc.txt",
        "fdca53bcff5ec4daf71d7cecf7a300a2",
        VOC_CLASSES,
        has_class_per_column=False,
    ),
    "coco-attributes": Release(
        f"{_ZHU_URL}/coco_w2v_voc.txt",
        "cd8996e2306abc60c35b63371445a817",
        COCO_CLASSES,
        has_class_per_column=False,
    ),
    "voc-glove": _GLOVE,
    "voc-word2vec": _WORD2VEC,
    "voc-fasttext": _FASTTEXT,
    "coco-glove": _GLOVE,
    "coco-word2vec": _WORD2VEC,
    "coco-fasttext": _FASTTEXT,
}


def find_released_file(name: str) -> Path | None:
    """Return `vectors/NAME.txt` in the data directory, or else in its parent, if it exists."""
    data_directory = get_data_directory()
    for directory in (data_directory, data_directory.absolute().parent):
        path = directory / "vectors" / f"{name}.txt"
        if path.is_file():
            return path
    return None


def download_released_file(name: str) -> Path:
    """Download the release `name`, and convert it to `vectors/NAME.txt` in GloVe's format."""
    from zsd.data.downloads import download_file  # slow to import, and rarely needed

    release = RELEASES[name]
    directory = get_data_directory() / "vectors"
    output_path = directory / f"{name}.txt"
    matrix_path = directory / release.url.rpartition("/")[2]
    try:
        download_file(release.url, matrix_path, release.md5)
    except OSError as error:
        raise InputError(
            f"{output_path}: missing, and it cannot be downloaded there ({error})"
        ) from None
    vectors = _read_matrix(matrix_path, release)
    if name.startswith("voc"):
        vectors = _select_voc_classes(vectors)
    write_text(output_path, _format_glove_text(vectors))
    return output_path


def _read_matrix(path: Path, release: Release) -> dict[str, Array]:
    matrix = np.loadtxt(path, delimiter=",").T if release.has_class_per_column else np.loadtxt(path)
    return dict(zip(release.classes, matrix, strict=True))


def _select_voc_classes(vectors: dict[str, Array]) -> dict[str, Array]:
    """Return the vector of each VOC class, which `vectors` may hold under its COCO name."""
    return {name: vectors[name if name in vectors else VOC_TO_COCO[name]] for name in VOC_CLASSES}


def _format_glove_text(vectors: dict[str, Array]) -> str:
    lines = []
    for name, vector in vectors.items():
        word = name.replace(" ", "_")
        values = " ".join(f"{value:.6g}" for value in vector)
        lines.append(f"{word} {values}\n")
    return "".join(lines)
