import os
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings

os.environ.update(
    OMP_NUM_THREADS="1",
    CUDA_VISIBLE_DEVICES="",
    WANDB_ERROR_REPORTING="false",
    WANDB__DISABLE_STATS="true",
    WANDB__DISABLE_META="true",
    WANDB__DISABLE_MACHINE_INFO="true",
    no_proxy="127.0.0.1",
)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    import torch

    torch.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["RCL_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def packaged_configs_composed_once():
    """Hydra is slow to compose. A test's own folders may change, so they are composed anew."""
    from rcl.base.config_dirs import CONF_FOLDER
    from rcl.config.catalog import Catalog

    composed, start = {}, Catalog.__init__

    def start_with_shared(catalog, loader):
        start(catalog, loader)
        folders = [source.path for source in loader.get_sources() if source.scheme() == "file"]
        if folders == [str(CONF_FOLDER)]:
            catalog._composed = composed

    with patch.object(Catalog, "__init__", start_with_shared):
        yield


@pytest.fixture(scope="session", autouse=True)
def backbones_exported_once():
    """An export takes seconds, and most kept models here have the same backbone."""
    from rcl.features.frozen import FrozenFeatures

    graphs, export = {}, FrozenFeatures.graph

    def shared(features):
        net = features.net
        key = (net.sha256(), net.int8, net.head_spec, features.image_shape, net.backbone_spec)
        graphs[key] = graphs.get(key) or export(features)
        return graphs[key]

    with patch.object(FrozenFeatures, "graph", shared):
        yield


def data_root_with(pattern, name):
    root = Path(os.environ.get("RCL_DATA", ""))
    if not os.environ.get("RCL_DATA") or not any(root.glob(pattern)):
        pytest.skip(f"RCL_DATA does not point at a folder with {name}")
    return root


@pytest.fixture(scope="session")
def real_data():
    return data_root_with("cifar-10-batches-*", "CIFAR-10")


@pytest.fixture(scope="session")
def real_xrays():
    return data_root_with("nih/Data_Entry_2017*.csv", "NIH ChestX-ray14")


@pytest.fixture
def command(capfd, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    from toys import Outcome

    from rcl.run import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # restores the path that --config-dir extends

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capfd.readouterr())

    return run


@pytest.fixture
def rcl(capfd, tmp_path, monkeypatch):
    """Runs any command in this process, in an empty folder and with an empty cache."""
    from kept import Shell

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RCL_CACHE", str(tmp_path / "cache"))
    return Shell(capfd)
