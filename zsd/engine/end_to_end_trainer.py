"""The training loop of the end-to-end regime, for one process or many."""

import math
import sys
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import ChainedScheduler, LinearLR, LRScheduler, MultiStepLR
from torch.utils.data import DataLoader
from tqdm import tqdm

import zsd.data.images
import zsd.engine
import zsd.methods.shared
import zsd.models
from zsd.config.end_to_end import EndToEndConfig
from zsd.engine.checkpoint import Checkpointer
from zsd.engine.distributed import get_rank, get_world_size, is_main_process, reduce_mean
from zsd.engine.end_to_end_data import DetectionDataset, GroupedBatchSampler, collate_micro_batches
from zsd.models.faster_rcnn_inputs import TrainingBatch, TrainingExample
from zsd.models.state_dict import export_state
from zsd.models.zero_shot_rcnn import LOSS_NAMES, ZeroShotRCNN
from zsd.utils.errors import InputError
from zsd.utils.hashing import compute_hash, hash_source_code

_MAX_GRADIENT_NORM = 35.0
_LOG_INTERVAL = 50  # steps between reads of the losses, each of which waits for the device


class EndToEndTrainer:
    def __init__(
        self, model: ZeroShotRCNN, dataset: DetectionDataset, config: EndToEndConfig, seed: int
    ) -> None:
        self.model = model.train()
        self.dataset = dataset
        self.config = config
        self.seed = seed
        self.preset = dataset.preset
        self.compute_device = model.network.compute_device
        self.parameters = [item for item in model.parameters() if item.requires_grad]
        self.optimizer = self._create_optimizer()
        self.scaler = self.compute_device.create_gradient_scaler()
        self.distributed_model = None
        if get_world_size() > 1:
            self.distributed_model = DistributedDataParallel(
                model, broadcast_buffers=False, find_unused_parameters=True
            )

    def train_detector(self, checkpoint_path: Path) -> dict[str, Tensor]:
        """Train, resuming from `checkpoint_path` if it is this run's. Return each loss by step."""
        resume_key = self._compute_resume_key()
        checkpointer = Checkpointer(
            checkpoint_path, resume_key, self.model, self.optimizer, self.scaler
        )
        scheduler = self._create_scheduler()
        step_count = self.preset.count_steps(len(self.dataset))
        loss_history = torch.zeros(step_count, len(LOSS_NAMES), device=self.compute_device.device)
        first_step = 0
        restored_history = checkpointer.restore()
        if restored_history is not None:
            first_step = len(restored_history)
            loss_history[:first_step] = restored_history
            self.optimizer.step()  # a no-op without gradients, which the scheduler expects first
            for _ in range(first_step):
                scheduler.step()

        progress = tqdm(
            self.create_data_loader(first_step),
            self.model.predictor.method_name,
            step_count,
            initial=first_step,
            mininterval=5,
            disable=not is_main_process(),
        )
        last_save_time = time.monotonic()
        for step, batches in enumerate(progress, first_step):
            self.model.predictor.method.training_progress = step / step_count
            loss_history[step] = self.train_step(batches)
            scheduler.step()
            is_save_due = time.monotonic() - last_save_time >= self.config.checkpoint_seconds
            is_last_step = step + 1 == step_count
            should_save = is_main_process() and (is_save_due or is_last_step)
            if should_save or is_last_step or step % _LOG_INTERVAL == 0:
                completed_history = loss_history[: step + 1].cpu()
                self._require_finite(completed_history)
                recent_loss = completed_history[-_LOG_INTERVAL:].sum(dim=1).mean().item()
                progress.set_postfix(loss=recent_loss, refresh=False)
                if should_save:
                    checkpointer.save(completed_history)
                    last_save_time = time.monotonic()

        background_vector = self.model.get_background_vector()
        if background_vector is not None:
            self.model.network.background_vector.copy_(background_vector.detach())
        self.model.eval()
        return dict(zip(LOSS_NAMES, loss_history.cpu().T, strict=True))

    def train_step(self, batches: Sequence[TrainingBatch]) -> Tensor:
        """Take one step on this process's shard of a batch. Return the losses, on the device."""
        torch.manual_seed(batches[0].seeds[0])  # for a method's own randomness
        image_count = sum(map(len, batches))
        weighted_losses = []
        for batch in batches:
            gradient_context: AbstractContextManager[object] = nullcontext()
            if self.distributed_model is not None and batch is not batches[-1]:
                gradient_context = self.distributed_model.no_sync()
            with gradient_context:
                loss_dict = (self.distributed_model or self.model)(batch)
                losses = torch.stack([loss_dict[name] for name in LOSS_NAMES])
                losses = losses * (len(batch) / image_count)
                self.scaler.scale(losses.sum()).backward()
            weighted_losses.append(losses.detach())
        self.scaler.unscale_(self.optimizer)
        torch.nn.utils.clip_grad_norm_(self.parameters, _MAX_GRADIENT_NORM)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return reduce_mean(torch.stack(weighted_losses).sum(dim=0))

    def create_data_loader(self, first_step: int = 0) -> DataLoader[TrainingExample]:
        """Use worker processes only with a GPU: on a CPU, training occupies every core."""
        image_sizes = self.dataset.images.annotations.image_sizes
        batch_sampler = GroupedBatchSampler(
            image_sizes, self.preset, self.seed, first_step, get_rank(), get_world_size()
        )
        device_type = self.compute_device.device.type
        return DataLoader(
            self.dataset,
            batch_sampler=batch_sampler,
            num_workers=0 if device_type == "cpu" else self.config.workers,
            collate_fn=partial(collate_micro_batches, micro_batch_size=self.config.images_at_once),
            pin_memory=device_type == "cuda",
        )

    def _create_optimizer(self) -> torch.optim.Optimizer:
        preset = self.preset
        pretrained = set(self.model.network.get_pretrained_parameters())
        parameter_groups: list[dict[str, Any]] = [
            {
                "params": [item for item in self.parameters if item in pretrained],
                "lr": preset.lr * preset.backbone_lr_factor,
            },
            {"params": [item for item in self.parameters if item not in pretrained]},
        ]
        # A fused optimizer skips a step with overflowed gradients without waiting for the device.
        options: dict[str, Any] = {"weight_decay": preset.weight_decay, "fused": True}
        if preset.optimizer == "adamw":
            return torch.optim.AdamW(parameter_groups, preset.lr, **options)
        optimizer = torch.optim.SGD(parameter_groups, preset.lr, preset.momentum, **options)
        for parameter in self.parameters:  # a skipped first step would leave these uninitialized
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return optimizer

    def _create_scheduler(self) -> LRScheduler:
        warmup_steps = self.preset.warmup_steps
        steps_per_epoch = self.preset.count_steps_per_epoch(len(self.dataset))
        milestones = [math.ceil(epoch * steps_per_epoch) for epoch in self.preset.lr_milestones]
        warmup = LinearLR(self.optimizer, 1 / (warmup_steps + 1), total_iters=warmup_steps)
        return ChainedScheduler([warmup, MultiStepLR(self.optimizer, milestones, gamma=0.1)])

    def _compute_resume_key(self) -> str:
        """Hash every input of training. The initial state covers the pretrained weights."""
        method = self.model.predictor.method
        task = method.task
        class_vectors = [item.cpu().numpy() for item in (task.seen, task.unseen, task.outside)]
        code_hash = hash_source_code(
            zsd.engine,
            zsd.models,
            zsd.methods.shared,
            zsd.data.images,
            sys.modules[type(method).__module__],
        )
        return compute_hash(
            self.preset,
            method.config,
            self.seed,
            self.dataset.images.compute_content_hash(),
            class_vectors,
            export_state(self.model.network),
            self.compute_device.description,
            torch.__version__,
            code_hash,
        )

    def _require_finite(self, loss_history: Tensor) -> None:
        non_finite_indices = (~loss_history.isfinite()).nonzero()
        if len(non_finite_indices) > 0:
            step, column = non_finite_indices[0].tolist()
            raise InputError(
                f"training {self.model.predictor.method_name}: {LOSS_NAMES[column]} is "
                f"{loss_history[step, column]} at step {step + 1}; "
                f"try a lower lr than {self.preset.lr}"
            )
