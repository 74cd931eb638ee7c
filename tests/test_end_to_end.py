"""The Faster R-CNN, its data loading and its training loop."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torchvision.models import resnet18

from tests.builders import REPOSITORY_ROOT
from tests.toy import CPU, DEFAULT_DEVICE
from tests.toy_detector import (
    CONFIG,
    EMBEDDINGS,
    IMAGES,
    KILLED_RUN_SETTINGS,
    PRESET,
    STEPS_BEFORE_KILL,
    copy_parameters,
    create_batch,
    create_dataset,
    create_detector,
    create_trainer,
    train_detector,
)
from zsd import InputError
from zsd.config.methods import list_method_names
from zsd.engine.cache_writer import write_region_cache
from zsd.engine.end_to_end_data import GroupedBatchSampler
from zsd.engine.method_settings import is_trained_jointly
from zsd.methods.shared.softmax_head import SOFTMAX_HEAD_NAME
from zsd.models.extractor_config import FasterRCNNConfig, HeadRequirements
from zsd.models.faster_rcnn import FasterRCNN
from zsd.models.faster_rcnn_extractor import FasterRCNNExtractor
from zsd.models.resnet_backbone import build_backbone, load_frozen_batch_norm_resnet
from zsd.models.zero_shot_rcnn import LOSS_NAMES
from zsd.utils import hashing
from zsd.utils.files import load_arrays


def test_backbone_matches_torchvision_resnet(tiny_resnet):
    weights_path = tiny_resnet / "model.safetensors"
    reference = resnet18().eval()
    reference.load_state_dict(load_file(weights_path))
    pixels = torch.randn(1, 3, 64, 96, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.Sequential(*list(reference.children())[:-2])(pixels)

    resnet = load_frozen_batch_norm_resnet("resnet18", weights_path)
    _, actual = build_backbone(resnet, PRESET, CPU.training_memory_format)(pixels)
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "pooling"),
    [(name, "c5") for name in list_method_names() if is_trained_jointly(name)]
    + [(SOFTMAX_HEAD_NAME, "c5"), ("ms_zero", "c4"), ("mlc", "pyramid")],
)
def test_method_backpropagates_to_backbone_and_runs_inference(tiny_resnet, name, pooling):
    one_image = replace(IMAGES, annotations=IMAGES.annotations.select_images(np.arange(8) == 0))
    dataset = create_dataset(tiny_resnet, one_image, pooling=pooling)
    model = create_detector(name, dataset, DEFAULT_DEVICE)
    for parameter in model.predictor.parameters():  # most start at zero, which blocks the gradient
        parameter.data += 0.01 * torch.randn_like(parameter)
    model(create_batch(dataset))["loss_classifier"].backward()
    assert model.network.get_pretrained_parameters()[-1].grad.abs().sum() > 0

    predictor = model.eval().predictor
    candidates = predictor.build_candidates(EMBEDDINGS, ["yellow", "red"])
    with torch.no_grad():
        proposals = FasterRCNNExtractor(model.network).extract_proposals(IMAGES.get_images([0]))
        boxes, scores = predictor(proposals, candidates)
    assert scores.shape == (1, PRESET.rpn_post_nms_top_n_test, 2)
    assert scores.max() > 0
    assert 0 <= boxes.min() < boxes.max() <= 1


def test_objectness_loss_backpropagates_to_background_vector(tiny_resnet):
    dataset = create_dataset(tiny_resnet)
    model = create_detector("blc", dataset, DEFAULT_DEVICE)
    model(create_batch(dataset))["loss_objectness"].backward()
    assert model.predictor.method.background_vector().grad.abs().sum() > 0


def test_cascade_stage_pools_regressed_box_of_previous_stage(tiny_resnet):
    dataset = create_dataset(tiny_resnet)
    network = create_detector("blc", dataset).network
    network.roi_heads.bbox_pred[0].bias.data[0] = 5  # half of the box's width to the right
    rpn_outputs = network([dataset[0, 0].image])
    outputs = network.run_roi_heads(rpn_outputs, torch.tensor([[[8.0, 8, 24, 24]]]))
    first_features, second_features, _ = outputs.features.chunk(3, dim=2)
    regressed_boxes = outputs.stage_boxes[:, :, 1]
    assert regressed_boxes.tolist() == [[[16, 8, 32, 24]]]
    assert not torch.allclose(first_features, second_features)

    regressed_outputs = network.run_roi_heads(rpn_outputs, regressed_boxes)
    assert torch.allclose(second_features, regressed_outputs.features.chunk(3, dim=2)[0])


def test_epoch_has_each_image_once_in_batches_of_one_aspect_ratio():
    image_sizes = np.array([[100, 50], [50, 100]] * 4)
    batch_sampler = GroupedBatchSampler(image_sizes, replace(PRESET, epochs=1), seed=0)
    image_indices = np.array(list(batch_sampler))[..., 0]
    assert sorted(image_indices.ravel()) == list(range(8))
    for batch in image_indices:
        assert len(np.unique(image_sizes[batch], axis=0)) == 1


def test_odd_seed_flips_image_together_with_its_boxes(tiny_resnet):
    dataset = create_dataset(tiny_resnet)
    original = dataset[0, 0]
    flipped = dataset[0, 1]
    assert torch.equal(flipped.image, original.image.flip(1))
    for example in (original, flipped):
        x1, y1, x2, y2 = example.boxes[0].round().int().tolist()
        assert example.image[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1].amax(dim=2).min() > 200


def test_data_loader_gives_same_examples_with_worker_process(tiny_resnet):
    trainer = create_trainer("devise", create_dataset(tiny_resnet))
    main_process_loader = trainer.create_data_loader(first_step=1)
    # The trainer uses workers only with a GPU. Loading examples does not touch the device.
    trainer.compute_device = replace(CPU, device=torch.device("mps"))
    worker_loader = trainer.create_data_loader(first_step=1)
    assert main_process_loader.num_workers == 0
    assert worker_loader.num_workers == 1

    expected = [vars(batch) for (batch,) in main_process_loader]
    actual = [vars(batch) for (batch,) in worker_loader]
    assert len(expected) == 3
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


def record_learning_rates(dataset, checkpoint_path, config=CONFIG, interrupted_step=None):
    """Train with a stub for the step. Return [steps, 2] the backbone's lr and the heads' lr."""
    trainer = create_trainer("devise", dataset, config)
    learning_rates = []

    def record_step(batches):
        if len(learning_rates) == interrupted_step:
            raise InterruptedError
        learning_rates.append([group["lr"] for group in trainer.optimizer.param_groups])
        trainer.optimizer.step()
        return torch.zeros(len(LOSS_NAMES))

    trainer.train_step = record_step
    trainer.train_detector(checkpoint_path)
    return np.array(learning_rates)


@pytest.mark.parametrize(
    ("warmup_steps", "lr_milestones", "expected_factors"),
    [
        (0, [], [1, 1, 1, 1, 1, 1]),
        (0, [1, 2.2], [1, 1, 0.1, 0.1, 0.1, 0.01]),
        (3, [], [0.25, 0.5, 0.75, 1, 1, 1]),
        (3, [1, 2], [0.25, 0.5, 0.075, 0.1, 0.01, 0.01]),
    ],
)
def test_learning_rates_follow_warmup_steps_and_lr_milestones(
    tiny_resnet, tmp_path, warmup_steps, lr_milestones, expected_factors
):
    dataset = create_dataset(
        tiny_resnet,
        epochs=3,
        lr=0.02,
        backbone_lr_factor=0.5,
        warmup_steps=warmup_steps,
        lr_milestones=lr_milestones,
    )
    learning_rates = record_learning_rates(dataset, tmp_path / "checkpoint")
    assert learning_rates == pytest.approx(np.outer(expected_factors, [0.01, 0.02]))


@pytest.mark.parametrize(
    ("warmup_steps", "expected_factors"), [(0, [0.1, 0.1, 0.01]), (4, [0.08, 0.1, 0.01])]
)
def test_resumed_run_continues_learning_rate_schedule(
    tiny_resnet, tmp_path, warmup_steps, expected_factors
):
    dataset = create_dataset(
        tiny_resnet, epochs=3, warmup_steps=warmup_steps, lr_milestones=[1, 2.5]
    )
    checkpoint_path = tmp_path / "checkpoint"
    config = replace(CONFIG, checkpoint_seconds=0)
    with pytest.raises(InterruptedError):
        record_learning_rates(dataset, checkpoint_path, config, interrupted_step=3)
    learning_rates = record_learning_rates(dataset, checkpoint_path)
    assert learning_rates == pytest.approx(np.outer(expected_factors, [PRESET.lr, PRESET.lr]))


def test_non_finite_loss_stops_training(tiny_resnet, tmp_path):
    dataset = create_dataset(tiny_resnet, lr=1e30)
    with pytest.raises(InputError, match=r"ms_zero: loss_\w+ is (nan|inf) at step .*lower lr"):
        train_detector("ms_zero", dataset, tmp_path / "checkpoint")


def test_fp16_run_skips_overflowed_step_and_resumes_with_its_scale(tiny_resnet, tmp_path):
    dataset = create_dataset(tiny_resnet, batch=1, epochs=2 / 8, min_size=32, max_size=32)
    fp16_device = replace(DEFAULT_DEVICE, dtype=torch.float16)
    trainer = create_trainer("conse", dataset, compute_device=fp16_device)
    initial_parameters = copy_parameters(trainer.model)
    trainer.scaler.load_state_dict(trainer.scaler.state_dict() | {"scale": 2.0**40})
    trainer.train_step([create_batch(dataset)])
    assert trainer.scaler.get_scale() == 2.0**39
    torch.testing.assert_close(copy_parameters(trainer.model), initial_parameters, atol=0, rtol=0)

    trainer.scaler.update(new_scale=8.0)
    trainer.train_detector(tmp_path / "checkpoint")
    assert trainer.model.predictor.method.classifier.weight.any()
    resumed_trainer = create_trainer("conse", dataset, compute_device=fp16_device)
    resumed_trainer.train_detector(tmp_path / "checkpoint")
    assert resumed_trainer.scaler.get_scale() == 8


def test_training_on_default_device_lowers_loss(tiny_resnet, tmp_path):
    """On CUDA, this also runs the worker process and the pinned memory."""
    dataset = create_dataset(tiny_resnet, optimizer="adamw", lr=0.001)
    trainer = create_trainer("conse", dataset, compute_device=DEFAULT_DEVICE)
    losses = trainer.train_detector(tmp_path / "checkpoint")
    assert list(losses) == list(LOSS_NAMES)
    assert losses["loss_classifier"][-1] < losses["loss_classifier"][0]


@pytest.mark.parametrize(
    ("batch", "optimizer", "process_count", "expected"),
    [(1, "sgd", 8, (8, 0.08)), (16, "sgd", 8, (16, 0.01)), (4, "adamw", 3, (6, 0.01))],
)
def test_batch_is_rounded_up_to_multiple_of_process_count(
    batch, optimizer, process_count, expected
):
    preset = replace(PRESET, batch=batch, optimizer=optimizer).scale_to_processes(process_count)
    assert (preset.batch, preset.lr) == expected


def test_killed_run_resumes_to_parameters_of_uninterrupted_run(tiny_resnet, tmp_path, caplog):
    script = ["-m", "tests.toy_detector", "train_until_killed", tiny_resnet, tmp_path]
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    process = subprocess.run([sys.executable, *script], cwd=REPOSITORY_ROOT, env=environment)
    assert process.returncode == -signal.SIGKILL

    dataset = create_dataset(tiny_resnet, **KILLED_RUN_SETTINGS)
    with caplog.at_level("INFO", "zsd"):
        resumed = train_detector("lab", dataset, tmp_path / "checkpoint")
    assert f"resuming after step {STEPS_BEFORE_KILL}" in caplog.text
    uninterrupted = train_detector("lab", dataset, tmp_path / "other_checkpoint")
    torch.testing.assert_close(resumed.state_dict(), uninterrupted.state_dict(), atol=0, rtol=0)


@pytest.fixture(scope="module")
def original_checkpoint_path(tiny_resnet, tmp_path_factory):
    path = tmp_path_factory.mktemp("finished_run") / "checkpoint"
    train_detector("devise", create_dataset(tiny_resnet, epochs=0.5), path)
    return path


@pytest.fixture
def is_resumed(original_checkpoint_path, tiny_resnet, tmp_path, caplog):
    """A function that trains from a finished run's checkpoint, and returns whether it resumed."""

    def train_again(images=IMAGES, lr=PRESET.lr, **settings):
        checkpoint_path = tmp_path / "checkpoint"
        checkpoint_path.write_bytes(original_checkpoint_path.read_bytes())
        dataset = create_dataset(tiny_resnet, images, epochs=0.5, lr=lr)
        with caplog.at_level("INFO", "zsd"):
            train_detector("devise", dataset, checkpoint_path, **settings)
        has_resumed = "resuming" in caplog.text
        has_restarted = "other params, code or data; starting from step 0" in caplog.text
        assert has_resumed != has_restarted
        return has_resumed

    return train_again


def test_checkpoint_is_resumed_with_same_inputs(is_resumed):
    assert is_resumed()


def test_checkpoint_is_discarded_after_preset_changes(is_resumed):
    assert not is_resumed(lr=0.002)


def test_checkpoint_is_discarded_after_method_settings_change(is_resumed):
    assert not is_resumed(margin=0.3)


def test_checkpoint_is_discarded_after_images_change(is_resumed):
    assert not is_resumed(replace(IMAGES, image_hashes=IMAGES.image_hashes[::-1]))


def test_checkpoint_is_discarded_after_boxes_change(is_resumed):
    annotations = replace(IMAGES.annotations, boxes_xywh=IMAGES.annotations.boxes_xywh + 1)
    assert not is_resumed(replace(IMAGES, annotations=annotations))


def test_checkpoint_is_discarded_after_code_changes(is_resumed, monkeypatch):
    hash_file = hashing.hash_file

    def hash_edited_file(path):
        return "edited" if path.stem == "end_to_end_trainer" else hash_file(path)

    monkeypatch.setattr(hashing, "hash_file", hash_edited_file)
    assert not is_resumed()


def test_two_processes_give_same_update_and_cache_as_one(tiny_resnet, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run"]
    options = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    script = ["-m", "tests.toy_detector", "train_distributed", tiny_resnet, tmp_path]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}  # each process would need its own GPU
    subprocess.run([*torchrun, *options, *script], cwd=REPOSITORY_ROOT, env=environment, check=True)
    distributed_parameters, _ = load_arrays(tmp_path / "parameters")

    assert CONFIG.images_at_once == PRESET.batch  # so the single process accumulates no gradients
    trainer = create_trainer("mlc", create_dataset(tiny_resnet, epochs=1))
    initial_parameters = copy_parameters(trainer.model)
    trainer.train_detector(tmp_path / "single_process_checkpoint")
    updated_count = 0
    for name, expected in copy_parameters(trainer.model).items():
        update_norm = np.linalg.norm(expected - initial_parameters[name])
        error_norm = np.linalg.norm(expected - distributed_parameters[name])
        assert error_norm < 0.01 * update_norm + 1e-7, name
        if update_norm > 0:
            updated_count += 1
    assert updated_count > 15

    extractor = FasterRCNNExtractor(trainer.model.network)
    write_region_cache(extractor, IMAGES, tmp_path / "single_process_cache", use_ground_truth=True)
    for filename in ("features.npy", "ground_truth_features.npy", "boxes.npy"):
        expected = np.load(tmp_path / "single_process_cache" / filename)
        assert np.allclose(np.load(tmp_path / "cache" / filename), expected, atol=0.02), filename


@pytest.mark.parametrize("pooling", ["c4", "c5", "pyramid"])
@torch.no_grad()
def test_roi_features_do_not_depend_on_the_first_image(tiny_resnet, pooling):
    config = FasterRCNNConfig(replace(PRESET, pooling=pooling), HeadRequirements([0.5], False, 0))
    image = torch.randint(0, 255, (128, 128, 3), dtype=torch.uint8)

    def pool_last_image(*images):
        torch.manual_seed(0)
        network = FasterRCNN(config, tiny_resnet / "model.safetensors", CPU).eval()
        for item in images:
            outputs = network.run_roi_heads(network([item]), torch.tensor([[[8.0, 8, 40, 40]]]))
        return outputs.features

    heavily_padded_image = image[:66, :40]
    assert torch.equal(pool_last_image(heavily_padded_image, image), pool_last_image(image))
