"""The `embed` stage: compute each embedding type of every class."""

from zsd.config.project import ProjectConfig
from zsd.embeddings.builder import build_class_embeddings
from zsd.structures.split import Split


def embed_classes(config: ProjectConfig) -> None:
    split = Split.load(config.paths.split)
    embeddings = build_class_embeddings(
        config.vector_sources, split.seen, split.unseen, split.extra.classes, config.data_directory
    )
    embeddings.save(config.paths.class_embeddings)
    for embedding_type, resolved_names in embeddings.resolved_names.items():
        for name, resolved_name in resolved_names.items():
            if embedding_type != "descriptions" and resolved_name.replace("_", " ") != name:
                print(f"{embedding_type}: {name!r} is read as {resolved_name!r}")
