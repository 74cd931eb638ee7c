"""The benchmark's protocol: which classes compete, on which images, and what is reported."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from zsd.evaluation.average_precision import APRule
from zsd.evaluation.metrics import Metrics, average_class_metrics, compute_harmonic_metrics
from zsd.structures.annotations import Annotations
from zsd.structures.detections import Detections
from zsd.structures.split import Split
from zsd.utils.files import Array

PROTOCOL_VERSION = 1
"""Incremented whenever the same detections would get different metrics."""

HEADLINE_METRICS = {
    "zsd_map50": "ZSD mAP50",
    "zsd_mixed_map50": "on mixed images",
    "zsd_recall50": "ZSD recall",
    "gzsd_seen_map50": "GZSD seen",
    "gzsd_unseen_map50": "GZSD unseen",
    "gzsd_hm_map50": "GZSD HM",
}
"""The metrics that every leaderboard shows, and their column headings."""

DetectFunction = Callable[[list[str], Array], Detections]
"""Takes class names and test image indices. The labels of its result index those class names."""


@dataclass(frozen=True)
class EvaluationSetting:
    """The classes that compete, and the test images on which they are evaluated."""

    class_group: str  # "seen", "unseen" or "all"
    image_mask: Array  # [N] over the test set


class EvaluationProtocol:
    """The evaluation settings of `split`: those in `setting_names`, or by default all."""

    def __init__(self, split: Split, setting_names: Collection[str] | None = None) -> None:
        self.split = split
        self.ap_rule: APRule = "voc07" if split.protocol == "voc" else "coco"
        self.class_groups = {"seen": split.seen, "unseen": split.unseen, "all": split.test.classes}
        all_settings = _build_settings(split)
        self.settings = {name: all_settings[name] for name in setting_names or all_settings}

    def compute_image_mask(self, class_group: str | None = None) -> Array:
        """Return [N] the union of the image masks of all settings, or of those of `class_group`."""
        image_mask = np.zeros(self.split.test.image_count, dtype=bool)
        for setting in self.settings.values():
            if class_group is None or setting.class_group == class_group:
                image_mask |= setting.image_mask
        return image_mask

    def run_detector(self, detect: DetectFunction) -> dict[str, Detections]:
        """Call `detect` once for each class group, on the images that its settings need.

        The labels of the returned detections index the test set's classes.
        """
        detections_by_group = {}
        for class_group, class_names in self.class_groups.items():
            detections = detect(class_names, np.flatnonzero(self.compute_image_mask(class_group)))
            label_map = np.array(self.split.test.get_labels(class_names))
            labels = label_map[detections.labels]
            detections_by_group[class_group] = replace(detections, labels=labels)
        return detections_by_group

    def select_setting(
        self, setting_name: str, detections_by_group: Mapping[str, Detections]
    ) -> tuple[Annotations, Detections]:
        """Return the ground truth and the detections of `setting_name`, with images renumbered."""
        setting = self.settings[setting_name]
        test = self.split.test
        labels = test.get_labels(self.class_groups[setting.class_group])
        ground_truth = test.select_boxes(np.isin(test.labels, labels))
        return (
            ground_truth.select_images(setting.image_mask),
            detections_by_group[setting.class_group].select_images(setting.image_mask),
        )

    def count_objects(self) -> dict[str, int]:
        """Return the number of scored ground-truth boxes behind each prefix of the metric names.

        The harmonic mean has the smaller of the seen and the unseen count.
        """
        objects = self.split.test.drop_ignored_boxes()

        def count_group(image_mask: Array, class_group: str) -> int:
            is_in_group = np.isin(
                objects.labels, objects.get_labels(self.class_groups[class_group])
            )
            return int(np.count_nonzero(is_in_group & image_mask[objects.image_indices]))

        counts = {}
        for setting_name, setting in self.settings.items():
            if setting_name == "gzsd":
                counts["gzsd_seen"] = count_group(setting.image_mask, "seen")
                counts["gzsd_unseen"] = count_group(setting.image_mask, "unseen")
                counts["gzsd_hm"] = min(counts["gzsd_seen"], counts["gzsd_unseen"])
            else:
                counts[setting_name] = count_group(setting.image_mask, setting.class_group)
        return counts

    def summarize_metrics(self, per_class: Mapping[str, Mapping[str, Metrics]]) -> Metrics:
        """Average `per_class[setting][class]` into "zsd_map50", "gzsd_hm_recall50" and the like."""
        means_by_prefix = {}
        for setting_name, class_metrics in per_class.items():
            if setting_name == "gzsd":
                seen_means = average_class_metrics(class_metrics, self.split.seen)
                unseen_means = average_class_metrics(class_metrics, self.split.unseen)
                means_by_prefix["gzsd_seen"] = seen_means
                means_by_prefix["gzsd_unseen"] = unseen_means
                means_by_prefix["gzsd_hm"] = compute_harmonic_metrics(seen_means, unseen_means)
            else:
                means_by_prefix[setting_name] = average_class_metrics(
                    class_metrics, class_metrics.keys()
                )
        return {
            f"{prefix}_{metric}": value
            for prefix, means in means_by_prefix.items()
            for metric, value in means.items()
        }


def _build_settings(split: Split) -> dict[str, EvaluationSetting]:
    has_seen = split.test.find_images_with(split.seen)
    has_unseen = split.test.find_images_with(split.unseen)
    zsd_mask = has_unseen & ~has_seen if split.protocol == "voc" else has_unseen
    gzsd_mask = has_unseen if split.protocol == "coco" else np.ones_like(has_unseen)
    return {
        "zsd": EvaluationSetting("unseen", zsd_mask),
        "zsd_mixed": EvaluationSetting("unseen", has_unseen),
        "gzsd": EvaluationSetting("all", gzsd_mask),
        "test_seen": EvaluationSetting("seen", has_seen & ~has_unseen),
        "test_unseen": EvaluationSetting("unseen", has_unseen & ~has_seen),
        "test_mix": EvaluationSetting("all", has_seen & has_unseen),
    }
