"""The peers of the `detection` job, at their libraries' defaults.

Usage: python -m benchmarks.peer_detectors PEER CLASS,CLASS IMAGE...

Each factory imports its own library, so that a timed process loads only that one.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from zsd.config.loader import load_project_config
from zsd.data.images import load_image
from zsd.models.device import select_device
from zsd.structures.class_names import convert_to_phrase
from zsd.utils.hub import load_pretrained, resolve_model_directory

PeerDetector = Callable[[Path], Tensor]
"""Takes the path of an image, and returns xyxy boxes [N, 4] in pixels."""


def create_owlvit(classes: list[str]) -> PeerDetector:
    """Load the OWL-ViT of the `reference` params, with a text query for each of `classes`."""
    from transformers import OwlViTProcessor

    config = load_project_config().reference
    device = select_device().device
    model_directory = resolve_model_directory(config.weights)
    processor = OwlViTProcessor.from_pretrained(model_directory)
    model = load_pretrained("OwlViTForObjectDetection", model_directory).to(device)
    queries = [f"{config.prompt} {convert_to_phrase(name)}" for name in classes]

    @torch.inference_mode()
    def detect_boxes(image_path: Path) -> Tensor:
        image = load_image(image_path)
        outputs = model(**processor(image, queries, return_tensors="pt").to(device))
        (detections,) = processor.post_process_grounded_object_detection(
            outputs, target_sizes=[(image.height, image.width)]
        )
        return detections["boxes"].cpu()

    return detect_boxes


def create_faster_rcnn(classes: list[str]) -> PeerDetector:
    """Create torchvision's Faster R-CNN, which ignores `classes`.

    It is untrained, because its weights are a pickle. That can only reduce its postprocessing.
    """
    from torchvision.models.detection import fasterrcnn_resnet50_fpn
    from torchvision.transforms.functional import to_tensor

    device = select_device().device
    model = fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None).eval().to(device)

    @torch.inference_mode()
    def detect_boxes(image_path: Path) -> Tensor:
        (detections,) = model([to_tensor(load_image(image_path)).to(device)])
        return detections["boxes"].cpu()

    return detect_boxes


PEER_FACTORIES = {"OWL-ViT base": create_owlvit, "Faster R-CNN ResNet-50 FPN": create_faster_rcnn}


def main() -> None:
    peer, class_list, *image_files = sys.argv[1:]
    detect_boxes = PEER_FACTORIES[peer](class_list.split(","))
    for file in image_files:
        print(detect_boxes(Path(file)))


if __name__ == "__main__":
    main()
