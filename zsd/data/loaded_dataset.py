"""The result of an annotation reader."""

from dataclasses import dataclass, field

from zsd.structures.annotations import Annotations


@dataclass(frozen=True)
class LoadedDataset:
    """A dataset's annotations, and what its files contain that `Annotations` cannot represent."""

    annotations: Annotations
    # By problem type, a description of each file, row or subset that was not read.
    problems: dict[str, list[str]] = field(default_factory=dict)
    subsets: dict[str, list[str]] = field(default_factory=dict)  # VOC only: image ids by name
    is_federated: bool = False  # as in LVIS, an image is annotated for only some of the classes
