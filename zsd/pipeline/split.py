"""The `split` stage: divide the classes, drop training images with unseen objects, and audit."""

from zsd.config.loader import PARAMS_PATH
from zsd.config.project import ProjectConfig
from zsd.data.duplicates import find_test_copies
from zsd.data.manifest import Manifest
from zsd.data.sources import read_sources
from zsd.data.splits import build_split
from zsd.data.unlabeled import audit_unlabeled_set, build_unlabeled_set, list_directory_images
from zsd.utils.files import write_record
from zsd.utils.hashing import compute_hash


def split_dataset(config: ProjectConfig) -> None:
    dataset = config.dataset_config
    paths = config.paths
    manifest = Manifest.load(paths.manifest)
    train = read_sources(dataset.train, config.data_directory, manifest)
    test = read_sources(dataset.test, config.data_directory, manifest)
    extra_sets = [read_sources([item], config.data_directory, manifest) for item in dataset.extra]
    image_hashes = {file: sha256 for file, (sha256, _, _) in manifest.images.items()}
    error_context = f"{PARAMS_PATH}: datasets.{config.dataset}"
    train_files = [file for source in (train, *extra_sets) for file in source.image_files]
    directory_files = list_directory_images(config.unlabeled_config, config.data_directory)
    test_copies = find_test_copies(
        [*train_files, *directory_files], test.image_files, manifest, config.data_directory
    )
    split, audit = build_split(
        train, test, extra_sets, image_hashes, dataset, error_context, test_copies
    )
    split.save(paths.split)
    unlabeled = build_unlabeled_set(
        directory_files or train.image_files,
        split,
        manifest,
        test_copies,
        config.unlabeled_config.max_images,
    )
    unlabeled.save(paths.unlabeled_images)
    audit["unlabeled"] = audit_unlabeled_set(paths.unlabeled_images, split, manifest)
    write_record(paths.split_audit, audit)
    hashes = {"split": split.compute_content_hash(), "images": compute_hash(image_hashes)}
    write_record(paths.split_hashes, hashes)
    print(
        f"{split.train.image_count} of {train.image_count} images to train on, "
        f"{test.image_count} to test on"
    )
