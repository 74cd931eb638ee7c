"""Zero-shot detection with textual descriptions (Li et al., AAAI 2019)."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsd.methods.shared.layers import cosine, near_zero_linear, zero_linear
from zsd.methods.shared.method import Config, Method, Regions
from zsd.utils.schema import POSITIVE

_LOGIT_OFFSET = 3
_PADDING_LOGIT = -1e4


@dataclass(frozen=True)
class TDConfig(Config):
    vectors: str = "descriptions"
    scale: Annotated[float, POSITIVE] = 8.0  # from similarities to logits


class TextualDescriptions(Method[TDConfig]):
    """Scores a class by the attention-weighted affinity of a region to its description's words.

    A word's attention logit is a learned function of the word, plus its scaled affinity.
    """

    stored_names: ClassVar[dict[str, str]] = {
        "word_attention": "word_weight",
        "affinity_scale": "focus",
    }

    def build(self) -> None:
        self.word_dim = self.task.embedding_shapes[0][-1]
        seen_words = self._split_words(self.task.seen).flatten(0, 1)
        self.mean_word = seen_words[seen_words.any(dim=1)].mean(dim=0)  # without the padding
        self.project = near_zero_linear(self.task.feature_width, self.word_dim)
        self.word_attention = zero_linear(self.word_dim, 1)
        self.affinity_scale = nn.Parameter(torch.tensor(1.0))

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        """Return the binary cross-entropy, summed over seen classes. Background matches none."""
        seen_count = len(self.task.seen)
        similarity = self._compute_similarity(regions, self.task.seen)
        logits = self.config.scale * similarity - _LOGIT_OFFSET
        targets = functional.one_hot(labels, seen_count + 1)[:, :-1].float()
        return functional.binary_cross_entropy_with_logits(logits, targets) * seen_count

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        return self.compete(self._compute_similarity(regions, class_vectors))

    def compute_attention(self, regions: Regions, class_vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Return the affinity and the attention weights of the L words, each [C, L, R]."""
        words = self._split_words(class_vectors)
        is_padding = ~words.any(dim=2, keepdim=True)
        words = words - self.mean_word
        affinity = cosine(words.flatten(0, 1), self.project(regions.features))
        affinity = affinity.unflatten(0, words.shape[:2])
        word_logits = self.word_attention(words).masked_fill(is_padding, _PADDING_LOGIT)
        attention = word_logits.addcmul(self.affinity_scale, affinity).softmax(dim=1)
        return affinity, attention

    def _compute_similarity(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        affinity, attention = self.compute_attention(regions, class_vectors)
        return (affinity * attention).sum(dim=1).T

    def _split_words(self, class_vectors: Tensor) -> Tensor:
        """Return the first embedding type as [C, L, d]. L is 1 for a plain class vector."""
        descriptions = self.task.split_embedding_types(class_vectors)[0]
        return descriptions.unflatten(1, (-1, self.word_dim))
