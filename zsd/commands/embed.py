"""`zsd embed`: each class name's vector, the words it resolved to, and its nearest neighbors."""

from argparse import Namespace

import numpy as np

from zsd.commands.output import CommandOutput, format_table
from zsd.embeddings.similarity import normalize_rows
from zsd.embeddings.sources import EmbeddedNames, embed_names
from zsd.structures.class_names import COCO_CLASSES, canonicalize_name

_NEIGHBOR_COUNT = 3


def run(args: Namespace) -> CommandOutput:
    names = list(dict.fromkeys(args.classes))
    # COCO's classes only serve as neighbors, which the JSON output does not have.
    neighbor_names = [] if args.json else _list_other_coco_classes(names)
    embedded = embed_names(args.vectors, names, optional_names=neighbor_names)
    vectors_by_name = dict(zip(names, embedded.vectors.tolist(), strict=False))
    table = _format_neighbor_table(names, embedded)
    dimension = embedded.vectors.shape[-1]
    return CommandOutput(vectors_by_name, f"{table}\n\nThe vectors have width {dimension}.")


def _list_other_coco_classes(names: list[str]) -> list[str]:
    """Return the COCO classes that are neither in `names` nor synonyms of one."""
    keys = {canonicalize_name(name) for name in names}
    return [name for name in COCO_CLASSES if canonicalize_name(name) not in keys]


def _format_neighbor_table(names: list[str], embedded: EmbeddedNames) -> str:
    """Format a row for each of `names`, which are the first names of `embedded`."""
    all_names = list(embedded.resolved_names)
    vectors = embedded.vectors
    if vectors.ndim == 3:  # descriptions have a vector per token
        vectors = vectors.sum(axis=1)
    unit_vectors = normalize_rows(vectors)
    rows = [["class", "read as", "nearest, with the cosine"]]
    for name_index, name in enumerate(names):
        similarities = unit_vectors @ unit_vectors[name_index]
        ranking = np.argsort(-similarities, kind="stable")
        neighbor_indices = ranking[ranking != name_index][:_NEIGHBOR_COUNT]
        neighbors = [f"{all_names[index]} {similarities[index]:.2f}" for index in neighbor_indices]
        rows.append([name, embedded.resolved_names[name], ", ".join(neighbors)])
    return format_table(rows, text_column_count=3)
