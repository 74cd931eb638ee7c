"""A conditional Wasserstein GAN with gradient penalty (WGAN-GP) on region features."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsd.methods.shared.layers import l2_normalize

_NEGATIVE_SLOPE = 0.2
_GRADIENT_PENALTY_WEIGHT = 10.0


class ConditionalWGAN(nn.Module):
    """A residual generator and its critic, each with one hidden layer."""

    def __init__(
        self, condition_dim: int, feature_dim: int, noise_dim: int, hidden_dim: int
    ) -> None:
        super().__init__()
        self.noise_dim = noise_dim
        self.generator = nn.Sequential(
            nn.Linear(condition_dim + noise_dim, hidden_dim),
            nn.LeakyReLU(_NEGATIVE_SLOPE),
            nn.Linear(hidden_dim, feature_dim),
        )
        self.critic_in = nn.Linear(feature_dim + condition_dim, hidden_dim)
        self.critic_out = nn.Linear(hidden_dim, 1, bias=False)

    def generate_features(
        self, base_features: Tensor, condition: Tensor, noise: Tensor | None = None
    ) -> Tensor:
        """Add a generated residual to `base_features`, and scale to the real norm, sqrt(D)."""
        if noise is None:
            noise = self.sample_noise(condition)
        features = base_features + self.generator(torch.cat([condition, noise], dim=1))
        return l2_normalize(features) * features.shape[1] ** 0.5

    def sample_noise(self, condition: Tensor) -> Tensor:
        """Sample noise for each row of `condition`, from the CPU generator on every device."""
        return torch.randn(len(condition), self.noise_dim).to(condition.device)

    def compute_loss(self, real: Tensor, fake: Tensor, condition: Tensor) -> Tensor:
        """Return the critic's loss plus the generator's. Each updates only its own weights."""
        if len(real) == 0:
            return fake.sum()  # zero, but part of the graph
        feature_dim = real.shape[1]
        output_weight = self.critic_out.weight[0]
        feature_weight = self.critic_in.weight[:, :feature_dim]
        condition_weight = self.critic_in.weight[:, feature_dim:]
        condition_term = functional.linear(
            condition.detach(), condition_weight, self.critic_in.bias
        )

        real_preactivation = real @ feature_weight.T + condition_term
        fake_preactivation = fake.detach() @ feature_weight.T + condition_term
        critic_gap = (
            _apply_activation(fake_preactivation) - _apply_activation(real_preactivation)
        ) @ output_weight

        # With one hidden layer, the critic's gradient with respect to its input has a closed form.
        interpolation_weight = torch.rand(len(real), 1).to(real.device)
        interpolated = real_preactivation.lerp(fake_preactivation, interpolation_weight)
        activation_gradient = torch.where(interpolated > 0, 1.0, _NEGATIVE_SLOPE)
        input_gradient = (activation_gradient * output_weight) @ feature_weight
        gradient_penalty = (input_gradient.norm(dim=1) - 1).square().mean()

        # The generator's loss is computed with the critic's weights detached.
        fake_hidden = _apply_activation(fake @ feature_weight.detach().T + condition_term.detach())
        critic_loss = critic_gap.mean() + _GRADIENT_PENALTY_WEIGHT * gradient_penalty
        fake_score = (fake_hidden @ output_weight.detach()).mean()
        return critic_loss - fake_score


def _apply_activation(preactivation: Tensor) -> Tensor:
    return functional.leaky_relu(preactivation, _NEGATIVE_SLOPE)
