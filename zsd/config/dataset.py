"""The `datasets`, `unlabeled`, `download` and `external` sections of params.yaml."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from zsd.utils.schema import NON_NEGATIVE, POSITIVE

_DEFAULT_SUBSETS = {"train": "train", "test": "val", "extra": "train"}


@dataclass(frozen=True)
class AnnotationSource:
    """An item of a dataset's `train`, `test` or `extra`. Paths start in the data directory."""

    annotations: str  # a COCO JSON file, a VOC directory or image list, or a YOLO data.yaml
    images: str | None = None  # by default JPEGImages for VOC, and the file's directory for COCO
    subset: str | None = None  # of a dataset directory or a data.yaml, such as train, val or test
    body_parts: bool = False  # read VOC's <part> boxes (head, hand, foot) as objects too
    holding: str | None = None  # keep only the images that have this class
    without: list[str] = field(default_factory=list)  # drop the images that have any of these
    # Keep only the images whose id modulo `id_divisor` is in `id_remainders`.
    id_divisor: Annotated[int, POSITIVE] = 1
    id_remainders: list[int] = field(default_factory=lambda: [0])


@dataclass(frozen=True)
class DatasetConfig:
    """An entry under `datasets`, after it has inherited the keys of its `base` entry."""

    train: list[AnnotationSource]
    test: list[AnnotationSource]
    unseen: list[str]
    seen: list[str] | None = None  # by default every class that is neither unseen nor unused
    unused: list[str] = field(default_factory=list)
    extra: list[AnnotationSource] = field(default_factory=list)  # for `uses_extra_classes`
    # "full" is "coco" with GZSD on the whole test set, not only on images with an unseen object.
    protocol: Literal["voc", "coco", "full"] = "full"
    vectors: dict[str, str] = field(default_factory=lambda: {"sentence": "sentence"})
    archives: list[str] = field(default_factory=list)  # entries under `download`
    generated: Literal["shapes"] | None = None
    resolution: Annotated[float, POSITIVE] = 1.0  # multiplies the backbone's image size
    smoke: bool = False  # one seed, no model selection and no variants
    published_as: str | None = None  # the dataset whose published metrics are shown beside ours
    note: str = ""

    def __post_init__(self) -> None:
        for name, default_subset in _DEFAULT_SUBSETS.items():
            sources = [
                replace(source, subset=source.subset or default_subset)
                for source in getattr(self, name)
            ]
            object.__setattr__(self, name, sources)

    @property
    def annotation_sources(self) -> list[AnnotationSource]:
        return [*self.train, *self.test, *self.extra]


@dataclass(frozen=True)
class UnlabeledConfig:
    """The `unlabeled` section: images without labels, for the rows that ask for them."""

    directory: str | None = None  # by default, the training images that the split drops
    max_images: Annotated[int, NON_NEGATIVE] = 2000


@dataclass(frozen=True)
class ArchiveConfig:
    """An entry under `download`."""

    url: str
    md5: str
    provides: str  # a path in the data directory; if it exists, the archive is not downloaded
    into: str = "."


@dataclass(frozen=True)
class ExternalConfig:
    """An entry under `external`."""

    dataset: str
    detections: str  # a COCO results file or a directory of VOC results, relative to the project
    category_offset: int | None = None  # subtracted from each category id: 1 for Ultralytics
