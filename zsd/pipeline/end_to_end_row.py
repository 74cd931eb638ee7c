"""The `end_to_end_row` stage. In the cached regime it does nothing, and does not import torch."""

from zsd.config.project import ProjectConfig
from zsd.config.stage_runner import create_empty_outputs


def evaluate_end_to_end(config: ProjectConfig) -> None:
    if config.regime == "cached":
        paths = config.paths
        create_empty_outputs(
            paths.end_to_end_model, paths.end_to_end_predictions, paths.end_to_end_record.parent
        )
        return

    from zsd.pipeline.end_to_end_experiment import EndToEndExperiment

    EndToEndExperiment(config).run_row()
    if config.method in config.variants:
        # `report` depends on the cached outputs of `method`, and no stage has those of a variant.
        name = config.method
        create_empty_outputs(
            config.paths.get_model(name, name), config.paths.get_evaluation(name, name).parent
        )
