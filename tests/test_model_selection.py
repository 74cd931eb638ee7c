"""Selecting a method's settings on held-out seen classes, and training with bad settings."""

from dataclasses import replace

import numpy as np
import pytest

from tests.toy import DEFAULT_DEVICE, UNSEEN
from zsd import InputError
from zsd.config.methods import build_search_space
from zsd.config.regions import FoldConfig
from zsd.config.training import PostprocessConfig, TrainConfig, TuneConfig
from zsd.data.folds import build_folds
from zsd.engine.model_selection import CachedFold, ModelSelector
from zsd.engine.region_cache import RegionCache


def create_cached_fold(train_cache, fold, directory):
    image_mask = np.isin(train_cache.annotations.image_ids, fold.validation.image_ids)
    directory.mkdir()
    for name, array in train_cache.arrays.items():
        np.save(directory / f"{name}.npy", array[image_mask])
    return CachedFold(fold, RegionCache(directory, fold.validation))


def test_selects_best_settings_without_unseen_vectors(toy, tmp_path):
    names = ["removed" if name in UNSEEN else name for name in toy.embeddings.names["attributes"]]
    embeddings = replace(toy.embeddings, names={"attributes": names})
    data = replace(toy.training_data, embeddings=embeddings)
    folds = build_folds(toy.split.train, FoldConfig(count=2, images=50), unseen_class_count=2)
    cached_folds = [
        create_cached_fold(data.cache, fold, tmp_path / f"fold{index}")
        for index, fold in enumerate(folds)
    ]
    selector = ModelSelector(
        data, cached_folds, TrainConfig(), PostprocessConfig(), DEFAULT_DEVICE.device
    )
    entry = {"steps": 40, "lr": [1e-12, 0.01]}
    search_space = build_search_space(entry, TuneConfig(seen_weight=[1e-9, 0.1]), "ms_zero_pp")

    selected = selector.select_settings("ms_zero_pp", search_space).selected
    assert selected["lr"] == 0.01
    assert selected["seen_weight"] == 0.1


def test_search_space_over_trial_budget_is_rejected():
    with pytest.raises(InputError, match="4 trials, over the budget of 3"):
        build_search_space({"lr": [1, 2], "margin": [1, 2]}, TuneConfig(), "my_method")


def test_non_finite_loss_stops_training(toy):
    with pytest.raises(InputError, match=r"training mlc: the loss is (nan|inf)"):
        toy.train_predictor("mlc", lr=1e30, steps=20)
