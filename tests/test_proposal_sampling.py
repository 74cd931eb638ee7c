"""Which training images the proposal networks of `propose` and `folds` get."""

import shutil

import pytest

from tests.projects import copy_project
from zsd.config.loader import parse_project_config, read_params
from zsd.engine.proposal_training import train_proposal_network
from zsd.pipeline.folds import cache_folds
from zsd.pipeline.propose import train_proposals
from zsd.structures.split import Fold

STORED_IMAGE_COUNT = 40
FOLD_IMAGE_LIMIT = 6


@pytest.fixture
def config(project, tmp_path, monkeypatch):
    directory = copy_project(project, tmp_path)
    monkeypatch.chdir(directory)
    monkeypatch.delenv("ZSD_DATA", raising=False)
    params = read_params(directory / "params.yaml")
    params["propose"].update(max_images=STORED_IMAGE_COUNT, epochs=1)
    config = parse_project_config(params)
    shutil.rmtree(config.paths.proposals)
    shutil.rmtree(config.paths.get_fold(0))
    return config


def test_a_fold_network_trains_on_a_limited_sample_of_the_stored_images(config, monkeypatch):
    training_sets = []

    def record_training_set(feature_maps, annotations, *arguments):
        training_sets.append(annotations)
        return train_proposal_network(feature_maps, annotations, *arguments)

    monkeypatch.setattr("zsd.pipeline.regions.train_proposal_network", record_training_set)
    monkeypatch.setattr("zsd.pipeline.folds._MAX_NETWORK_IMAGE_COUNT", FOLD_IMAGE_LIMIT)
    train_proposals(config)
    cache_folds(config)

    stored_images, fold_images = training_sets
    assert stored_images.image_count == STORED_IMAGE_COUNT
    assert fold_images.image_count == FOLD_IMAGE_LIMIT
    assert set(fold_images.image_ids) < set(stored_images.image_ids)
    assert not fold_images.find_images_with(Fold.load(config.paths.get_fold(0)).held_out).any()
