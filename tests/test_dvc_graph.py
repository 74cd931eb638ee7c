"""The import graph and the DVC graph. DVC does not follow imports, so these tests do."""

import ast
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import yaml

from tests.builders import REPOSITORY_ROOT
from zsd.config.methods import list_method_names

DVC_YAML = (REPOSITORY_ROOT / "dvc.yaml").read_text()
STAGES = {
    name: definition.get("do", definition)
    for name, definition in yaml.safe_load(DVC_YAML)["stages"].items()
}
DETECTOR_STAGES = yaml.safe_load((REPOSITORY_ROOT / "detector/dvc.yaml").read_text())["stages"]
PACKAGE_LAYERS = [
    *("utils", "config", "structures", "data", "layers", "embeddings", "evaluation"),
    *("methods", "models", "engine", "reporting", "pipeline"),
]
ANNOTATION_READERS = ["coco", "coco_json", "voc", "yolo", "readers", "sources", "results"]


def list_source_files(directory):
    paths = (REPOSITORY_ROOT / directory).rglob("*.py")
    return sorted(path.relative_to(REPOSITORY_ROOT) for path in paths)


@cache
def list_imported_names(path):
    """Return the dotted name of all that the file at `path` imports, even inside a function."""
    names = set()
    for node in ast.walk(ast.parse((REPOSITORY_ROOT / path).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path}: relative imports are not followed"
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return names


def list_direct_imports(path):
    paths = {Path(f"{name.replace('.', '/')}.py") for name in list_imported_names(path)}
    return {path for path in paths if (REPOSITORY_ROOT / path).is_file()}


def list_transitive_imports(path):
    """Return `path` and every module of the project that it imports, at any depth."""
    visited = set()
    pending = {path}
    while pending:
        current = pending.pop()
        visited.add(current)
        pending |= list_direct_imports(current) - visited
    return visited


def select_covered(paths, stage, method=""):
    """Return those of `paths` that are in the deps of `stage`."""
    deps = {
        Path(dep.replace("${key}", method).replace("${method}", method))
        for dep in STAGES[stage]["deps"]
    }
    return {path for path in paths if deps & {path, *path.parents}}


def get_layer_index(path):
    """The modules outside `PACKAGE_LAYERS`, such as cli.py, share the last layer."""
    package = path.parts[1]
    return PACKAGE_LAYERS.index(package) if package in PACKAGE_LAYERS else len(PACKAGE_LAYERS)


def list_loaded_modules(module_names):
    code = f"import sys, {', '.join(module_names)}; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=REPOSITORY_ROOT, text=True)
    return set(output.split())


@pytest.mark.parametrize("stage", [name for name in STAGES if "always_changed" not in STAGES[name]])
def test_deps_cover_imports(stage):
    paths = list_transitive_imports(Path("stages", f"{stage}.py"))
    assert len(paths) > 3
    assert paths - select_covered(paths, stage) == set()


@pytest.mark.parametrize("stage", DETECTOR_STAGES)
def test_detector_deps_cover_imports(stage):
    deps = set(map(Path, DETECTOR_STAGES[stage]["deps"]))
    paths = list_transitive_imports(Path("detector", f"{stage}.py"))
    assert len(paths) > 3
    assert {path for path in paths if not deps & {path, *path.parents}} == set()


def test_source_deps_exist():
    deps = {dep for stage in STAGES.values() for dep in stage["deps"]}
    source_deps = {dep for dep in deps if dep.startswith(("zsd", "stages")) and "$" not in dep}
    assert {dep for dep in source_deps if not (REPOSITORY_ROOT / dep).exists()} == set()


@pytest.mark.parametrize("method", list_method_names())
def test_training_depends_on_its_method_and_on_no_other(method):
    paths = list_transitive_imports(Path("zsd/methods", f"{method}.py"))
    assert select_covered(paths, "train", method) == paths
    method_path = Path("zsd/methods", f"{method}.py")  # its hash is in detector.json
    assert select_covered(paths, "end_to_end", method) == paths - {method_path}
    all_methods = [Path("zsd/methods", f"{name}.py") for name in list_method_names()]
    assert select_covered(all_methods, "train", method) == {Path("zsd/methods", f"{method}.py")}


@pytest.mark.parametrize("stage", ["propose", "features", "folds", "end_to_end"])
def test_backbone_stage_depends_on_no_annotation_reader_or_reporting(stage):
    readers = {Path("zsd/data", f"{name}.py") for name in ANNOTATION_READERS}
    assert readers <= set(list_source_files("zsd/data"))
    assert select_covered([*readers, *list_source_files("zsd/reporting")], stage) == set()


def test_graph_has_at_most_16_stage_kinds_and_no_persistent_output():
    assert len(STAGES) <= 16
    assert "persist" not in DVC_YAML


def test_package_imports_only_from_earlier_layers():
    violations = [
        f"{path} imports {imported_path}"
        for path in list_source_files("zsd")
        for imported_path in list_direct_imports(path)
        if get_layer_index(imported_path) > get_layer_index(path)
    ]
    assert violations == []


@pytest.mark.parametrize("directory", ["zsd", "stages", "detector", "benchmarks", "tests"])
def test_nothing_imports_stages(directory):
    importers = [
        path
        for path in list_source_files(directory)
        if any(name.partition(".")[0] == "stages" for name in list_imported_names(path))
    ]
    assert importers == []


def test_lower_packages_do_not_import_torch():
    packages = ["utils", "config", "structures", "data", "evaluation"]
    paths = [path for package in packages for path in list_source_files(f"zsd/{package}")]
    assert "torch" not in list_loaded_modules(".".join(p.with_suffix("").parts) for p in paths)
    imported_names = {name for path in paths for name in list_imported_names(path)}
    assert not {"torch", "torchvision"} & {name.partition(".")[0] for name in imported_names}


def test_training_imports_without_dvc_gensim_or_pycocotools():
    modules = list_loaded_modules(
        [
            *("stages.train", "stages.propose", "stages.end_to_end"),
            *("zsd.engine.detector_training", "zsd.pipeline.end_to_end_experiment"),
        ]
    )
    assert "torch" in modules
    assert not {"dvc", "gensim", "pycocotools"} & modules
