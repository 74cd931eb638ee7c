"""The `train@METHOD` stage: select, train and run a method and its variants."""

import numpy as np

from zsd.config.methods import SearchSpace, Settings
from zsd.config.project import ProjectConfig
from zsd.engine.cached_training import UnlabeledImages
from zsd.engine.experiment import Experiment, StoredExtractor
from zsd.engine.model_selection import CachedFold, ModelSelector
from zsd.engine.region_cache import RegionCache
from zsd.structures.annotations import Annotations
from zsd.structures.split import Fold
from zsd.utils.files import read_record


class CachedExperiment(Experiment):
    """An experiment on the regions that all methods share."""

    def __init__(self, config: ProjectConfig, method: str) -> None:
        super().__init__(config.build_method_plan(method), config.paths, config.paths.features)

    def run_row(self, row_name: str, search_space: SearchSpace) -> Settings:
        """Write the model and the test detections of `row_name`. Return its selected settings."""
        plan = self.plan
        selection = self._create_selector().select_settings(plan.method, search_space)
        predictors = [self.train_predictor(selection.selected, seed) for seed in plan.seeds]
        model_directory = self.paths.get_model(plan.method, row_name)
        self.save_model(
            model_directory, predictors, self._describe_extractor(), selection.min_score
        )
        selection.save(self.paths.get_model_selection(plan.method, row_name))
        self.inference.predict_test_set(predictors).save(
            self.paths.get_predictions(plan.method, row_name)
        )
        return selection.selected

    def open_unlabeled_images(self) -> UnlabeledImages:
        images = Annotations.load(self.paths.unlabeled_images)
        cache = RegionCache(self.paths.unlabeled_features, images)
        return UnlabeledImages(cache, np.arange(images.image_count))

    def _create_selector(self) -> ModelSelector:
        folds = []
        for directory in self.paths.list_folds():
            fold = Fold.load(directory)
            folds.append(CachedFold(fold, RegionCache(directory, fold.validation)))
        device = self.compute_device.method_device
        return ModelSelector(self.training_data, folds, self.plan.train, self.plan.evaluate, device)

    def _describe_extractor(self) -> StoredExtractor:
        record = read_record(self.paths.extractor_record)["extractor"]
        track = record["backbone"]["track"]
        return StoredExtractor("cached", track, record, self.paths.extractor_network)


def train_method(config: ProjectConfig, method: str) -> None:
    experiment = CachedExperiment(config, method)
    plan = experiment.plan
    selected = experiment.run_row(method, plan.build_search_space())
    for variant in plan.variants:
        experiment.run_row(variant, plan.build_variant_search_space(variant, selected))
