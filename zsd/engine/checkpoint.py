"""The state of an unfinished end-to-end run, in one safetensors file."""

import logging
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from zsd.utils.errors import InputError
from zsd.utils.files import load_arrays, save_arrays

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpointer:
    path: Path
    resume_key: str  # a hash of the params, code and data; no other checkpoint is resumed
    model: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler

    def save(self, loss_history: Tensor) -> None:
        """`loss_history` has a row for each completed step."""
        tensors = self._get_model_tensors() | {"loss_history": loss_history}
        for parameter_index, state in self.optimizer.state_dict()["state"].items():
            for name, tensor in state.items():
                tensors[f"optimizer.{parameter_index}.{name}"] = tensor
        arrays = {key: tensor.detach().cpu().numpy() for key, tensor in tensors.items()}
        save_arrays(self.path, arrays, {"key": self.resume_key, "scaler": self.scaler.state_dict()})

    @torch.no_grad()
    def restore(self) -> Tensor | None:
        """Restore the model and the optimizer. Return the loss history, or None to start over."""
        if not self.path.exists():
            return None
        try:
            arrays, record = load_arrays(self.path)
        except InputError as error:
            logger.warning("%s; starting from step 0", error)
            return None
        if record["key"] != self.resume_key:
            logger.info("%s has other params, code or data; starting from step 0", self.path)
            return None
        for key, tensor in self._get_model_tensors().items():
            tensor.copy_(torch.from_numpy(arrays.pop(key)))
        loss_history = torch.from_numpy(arrays.pop("loss_history"))
        self._restore_optimizer({key: torch.from_numpy(array) for key, array in arrays.items()})
        self.scaler.load_state_dict(record["scaler"])
        logger.info("resuming after step %d", len(loss_history))
        return loss_history

    def _restore_optimizer(self, tensors: dict[str, Tensor]) -> None:
        state_dict = self.optimizer.state_dict()
        parameters = [item for group in self.optimizer.param_groups for item in group["params"]]
        for key, tensor in tensors.items():
            _, parameter_index, name = key.split(".")
            if tensor.ndim > 0:  # a fused optimizer assumes the parameter's memory format
                tensor = torch.empty_like(parameters[int(parameter_index)]).copy_(tensor)
            state_dict["state"].setdefault(int(parameter_index), {})[name] = tensor
        self.optimizer.load_state_dict(state_dict)

    def _get_model_tensors(self) -> dict[str, Tensor]:
        """Unlike `state_dict`, this includes the non-persistent buffers."""
        named_tensors = (*self.model.named_parameters(), *self.model.named_buffers())
        return {f"model.{name}": tensor for name, tensor in named_tensors}
