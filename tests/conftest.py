"""Session fixtures. Each imports lazily, so that a test without torch does not pay for it."""

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """The directory of an untrained DINOv2 with one small layer."""
    from tests.pretrained import write_tiny_dinov2

    return write_tiny_dinov2(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def siglip_directory(tmp_path_factory):
    """The directory of an untrained SigLIP with two small layers in each tower."""
    from tests.pretrained import write_tiny_siglip

    return write_tiny_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture(scope="session")
def tiny_resnet(tmp_path_factory):
    """The directory of an untrained ResNet-18."""
    from benchmarks.step_inputs import write_untrained_resnet

    return write_untrained_resnet("resnet18", tmp_path_factory.mktemp("resnet"))


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    from tests.toy import ToyDataset

    return ToyDataset(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def project(tmp_path_factory, tiny_backbone, tiny_resnet):
    """A project from a wheel, after `dvc repro` with a tiny backbone and the manual's method."""
    from tests.projects import create_reproduced_project

    return create_reproduced_project(tmp_path_factory.mktemp("wheel"), tiny_backbone, tiny_resnet)
