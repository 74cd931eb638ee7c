"""Training the selected method on a Faster R-CNN, and caching that detector's regions."""

import logging

from filelock import FileLock

from zsd.config.project import ProjectConfig
from zsd.data.image_dataset import ImageDataset
from zsd.data.manifest import Manifest
from zsd.embeddings.class_embeddings import ClassEmbeddings
from zsd.engine.cache_writer import write_region_cache
from zsd.engine.detector_factory import build_detector
from zsd.engine.distributed import get_rank, get_world_size, init_process_group, is_main_process
from zsd.engine.end_to_end_data import DetectionDataset
from zsd.engine.end_to_end_trainer import EndToEndTrainer
from zsd.engine.method_settings import get_detector_head, is_trained_jointly
from zsd.methods.shared.registry import parse_method_config
from zsd.models.device import select_device
from zsd.models.faster_rcnn_extractor import FasterRCNNExtractor
from zsd.models.state_dict import export_state
from zsd.structures.split import Split
from zsd.utils.array_store import finalize_cache
from zsd.utils.files import save_arrays, write_record

logger = logging.getLogger(__name__)


@init_process_group()
def train_and_cache_detector(config: ProjectConfig) -> None:
    work_directory = config.paths.end_to_end_work_directory
    work_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(work_directory / f"lock{get_rank()}"):
        _train_and_cache(config)


def _train_and_cache(config: ProjectConfig) -> None:
    paths = config.paths
    work_directory = paths.end_to_end_work_directory
    checkpoint_path = work_directory / "checkpoint"
    compute_device = select_device()
    split = Split.load(paths.split)
    manifest = Manifest.load(paths.manifest)
    embeddings = ClassEmbeddings.load(paths.class_embeddings)
    images = {
        name: ImageDataset.from_manifest(annotations, manifest, config.data_directory)
        for name, annotations in split.subsets.items()
    }

    plan = config.build_end_to_end_plan()
    head_name, head_settings = get_detector_head(plan, embeddings.sources)
    head_config = parse_method_config(head_name, head_settings, head_name)
    preset = config.preset_config.drop_inference_settings().scale_to_processes(get_world_size())
    hardware = compute_device.description
    if preset.batch != config.preset_config.batch:
        hardware += f", {get_world_size()} processes with batch {preset.batch} and lr {preset.lr:g}"
        logger.warning("presets.%s is scaled to %s", config.end_to_end.preset, hardware)
    dataset = DetectionDataset(images["train"], preset)
    model = build_detector(
        head_name, head_config, dataset, split.unseen, embeddings, compute_device, config.seed
    )
    trainer = EndToEndTrainer(model, dataset, config.end_to_end, config.seed)
    losses = trainer.train_detector(checkpoint_path)

    extractor = FasterRCNNExtractor(model.network)
    subset_names = ["test"] if is_trained_jointly(plan.method) else list(images)
    for name in subset_names:
        directory = work_directory / name
        write_region_cache(extractor, images[name], directory, use_ground_truth=name != "test")
    if not is_main_process():
        return

    detector_paths = paths.end_to_end_detector
    for name in subset_names:
        finalize_cache(work_directory / name, detector_paths.directory / name)
    model.predictor.save(detector_paths.predictor)
    save_arrays(detector_paths.network, export_state(model.network), {})
    save_arrays(detector_paths.losses, {name: loss.numpy() for name, loss in losses.items()}, {})
    record = {"extractor": model.network.config.to_record(), "hardware": hardware}
    write_record(detector_paths.record, record)
    checkpoint_path.unlink()
