# check > download > split > embed ----------------+
#                          +> propose > features > train@METHOD > evaluate@METHOD > report
#                                     > folds                     > collect > leaderboard
#
# `check` resolves params.yaml into artifacts/DATASET/config, a file for each stage that needs one.
# DVC does not follow imports, so `deps` lists modules; tests/test_dvc_graph.py checks the lists.
stages:
  check:
    cmd: python -m stages.check
    deps:
      - params.yaml
      - stages/check.py
      - zsd
    outs:
      - artifacts/${dataset}/config

  download:
    cmd: python -m stages.download
    always_changed: true # DVC cannot see the raw data, vector files or local weights change
    deps:
      - artifacts/${dataset}/config/dataset.json
    outs:
      - artifacts/${dataset}/download
      - artifacts/${dataset}/inputs

  split:
    cmd: python -m stages.split
    deps:
      - artifacts/${dataset}/config/dataset.json
      - artifacts/${dataset}/config/unlabeled.json
      - artifacts/${dataset}/download
      - stages/split.py
      - zsd/config
      - zsd/data
      - zsd/pipeline/split.py
      - zsd/structures
      - zsd/utils
    outs:
      - artifacts/${dataset}/split

  embed:
    cmd: python -m stages.embed
    deps:
      - artifacts/${dataset}/inputs/vectors.json
      - artifacts/${dataset}/split
      - stages/embed.py
      - zsd/config
      - zsd/data/downloads.py
      - zsd/data/http_transfer.py
      - zsd/embeddings
      - zsd/layers/transformer.py
      - zsd/pipeline/embed.py
      - zsd/structures
      - zsd/utils
    outs:
      - artifacts/${dataset}/vectors.safetensors

  propose:
    cmd: python -m stages.propose
    deps:
      - artifacts/${dataset}/config/backbone.json
      - artifacts/${dataset}/inputs/backbone.json
      - artifacts/${dataset}/download
      - artifacts/${dataset}/split
      - stages/propose.py
      - zsd/config
      - zsd/data/image_dataset.py
      - zsd/data/images.py
      - zsd/data/manifest.py
      - zsd/engine/cache_writer.py
      - zsd/engine/distributed.py
      - zsd/engine/feature_map_store.py
      - zsd/engine/optimization.py
      - zsd/engine/parallel.py
      - zsd/engine/proposal_losses.py
      - zsd/engine/proposal_training.py
      - zsd/layers/roi_align.py
      - zsd/layers/torchvision_ops.py
      - zsd/layers/transformer.py
      - zsd/methods/shared/box_iou.py
      - zsd/methods/shared/regions.py
      - zsd/models/backbone.py
      - zsd/models/batching.py
      - zsd/models/box_ops.py
      - zsd/models/device.py
      - zsd/models/encoder_loading.py
      - zsd/models/encoders.py
      - zsd/models/feature_pyramid.py
      - zsd/models/frozen_encoder.py
      - zsd/models/library_encoders.py
      - zsd/models/preprocessing_encoder.py
      - zsd/models/proposal_box_head.py
      - zsd/models/proposal_network.py
      - zsd/models/proposal_selection.py
      - zsd/models/proposals.py
      - zsd/models/region_extractor.py
      - zsd/models/resnet_encoder.py
      - zsd/models/roi_pooling.py
      - zsd/models/self_similarity.py
      - zsd/models/single_scale_network.py
      - zsd/models/single_scale_refiner.py
      - zsd/models/state_dict.py
      - zsd/models/vit_encoders.py
      - zsd/pipeline/propose.py
      - zsd/pipeline/regions.py
      - zsd/structures
      - zsd/utils
    params: [seed, propose]
    outs:
      - artifacts/${dataset}/${backbone}/propose

  features:
    cmd: python -m stages.features
    deps:
      - artifacts/${dataset}/config/backbone.json
      - artifacts/${dataset}/inputs/backbone.json
      - artifacts/${dataset}/download
      - artifacts/${dataset}/split
      - artifacts/${dataset}/${backbone}/propose
      - stages/features.py
      - zsd/config
      - zsd/data/image_dataset.py
      - zsd/data/images.py
      - zsd/data/manifest.py
      - zsd/engine/cache_writer.py
      - zsd/engine/distributed.py
      - zsd/engine/feature_map_store.py
      - zsd/engine/optimization.py
      - zsd/engine/parallel.py
      - zsd/engine/proposal_losses.py
      - zsd/engine/proposal_training.py
      - zsd/layers/roi_align.py
      - zsd/layers/torchvision_ops.py
      - zsd/layers/transformer.py
      - zsd/methods/shared/box_iou.py
      - zsd/methods/shared/regions.py
      - zsd/models/backbone.py
      - zsd/models/batching.py
      - zsd/models/box_ops.py
      - zsd/models/device.py
      - zsd/models/encoder_loading.py
      - zsd/models/encoders.py
      - zsd/models/extractor_config.py
      - zsd/models/feature_pyramid.py
      - zsd/models/frozen_encoder.py
      - zsd/models/frozen_extractor.py
      - zsd/models/library_encoders.py
      - zsd/models/preprocessing_encoder.py
      - zsd/models/proposal_box_head.py
      - zsd/models/proposal_network.py
      - zsd/models/proposal_selection.py
      - zsd/models/proposals.py
      - zsd/models/region_extractor.py
      - zsd/models/region_pooling.py
      - zsd/models/resnet_encoder.py
      - zsd/models/roi_pooling.py
      - zsd/models/self_similarity.py
      - zsd/models/single_scale_network.py
      - zsd/models/single_scale_refiner.py
      - zsd/models/state_dict.py
      - zsd/models/vit_encoders.py
      - zsd/pipeline/features.py
      - zsd/pipeline/regions.py
      - zsd/structures
      - zsd/utils
    params: [features]
    outs:
      - artifacts/${dataset}/${backbone}/features

  folds:
    cmd: python -m stages.folds
    deps:
      - artifacts/${dataset}/config/folds.json
      - artifacts/${dataset}/config/backbone.json
      - artifacts/${dataset}/inputs/backbone.json
      - artifacts/${dataset}/download
      - artifacts/${dataset}/split
      - artifacts/${dataset}/${backbone}/propose
      - stages/folds.py
      - zsd/config
      - zsd/data/folds.py
      - zsd/data/image_dataset.py
      - zsd/data/images.py
      - zsd/data/manifest.py
      - zsd/engine/cache_writer.py
      - zsd/engine/distributed.py
      - zsd/engine/feature_map_store.py
      - zsd/engine/optimization.py
      - zsd/engine/parallel.py
      - zsd/engine/proposal_ablation.py
      - zsd/engine/proposal_losses.py
      - zsd/engine/proposal_training.py
      - zsd/layers/roi_align.py
      - zsd/layers/torchvision_ops.py
      - zsd/layers/transformer.py
      - zsd/methods/shared/box_iou.py
      - zsd/methods/shared/regions.py
      - zsd/models/backbone.py
      - zsd/models/batching.py
      - zsd/models/box_ops.py
      - zsd/models/device.py
      - zsd/models/encoder_loading.py
      - zsd/models/encoders.py
      - zsd/models/extractor_config.py
      - zsd/models/feature_pyramid.py
      - zsd/models/frozen_encoder.py
      - zsd/models/frozen_extractor.py
      - zsd/models/library_encoders.py
      - zsd/models/preprocessing_encoder.py
      - zsd/models/proposal_box_head.py
      - zsd/models/proposal_network.py
      - zsd/models/proposal_selection.py
      - zsd/models/proposals.py
      - zsd/models/region_extractor.py
      - zsd/models/region_pooling.py
      - zsd/models/resnet_encoder.py
      - zsd/models/roi_pooling.py
      - zsd/models/self_similarity.py
      - zsd/models/single_scale_network.py
      - zsd/models/single_scale_refiner.py
      - zsd/models/state_dict.py
      - zsd/models/vit_encoders.py
      - zsd/pipeline/folds.py
      - zsd/pipeline/regions.py
      - zsd/structures
      - zsd/utils
    params: [seed, propose, features]
    outs:
      - artifacts/${dataset}/${backbone}/folds

  # Model selection on the folds, training, and inference, for the method and its variants.
  train:
    foreach: ${methods}
    do:
      cmd: python -m stages.train ${key}
      deps:
        - artifacts/${dataset}/config/methods/${key}.json
        - artifacts/${dataset}/split
        - artifacts/${dataset}/vectors.safetensors
        - artifacts/${dataset}/${backbone}/features
        - artifacts/${dataset}/${backbone}/folds
        - stages/train.py
        - zsd/__init__.py
        - zsd/config
        - zsd/embeddings
        - zsd/engine
        - zsd/evaluation
        - zsd/methods/${key}.py
        - zsd/methods/shared
        - zsd/models
        - zsd/pipeline/train.py
        - zsd/structures
        - zsd/utils
      outs:
        - artifacts/${dataset}/${backbone}/train/${key}
        - artifacts/${dataset}/${backbone}/detections/${key}

  evaluate:
    foreach: ${methods}
    do:
      cmd: python -m stages.evaluate ${key}
      deps:
        - artifacts/${dataset}/split
        - artifacts/${dataset}/${backbone}/features/test/boxes.npy
        - artifacts/${dataset}/${backbone}/detections/${key}
        - stages/evaluate.py
        - zsd/config
        - zsd/evaluation
        - zsd/pipeline/evaluate.py
        - zsd/structures
        - zsd/utils
      outs:
        - artifacts/${dataset}/${backbone}/evaluate/${key}

  report:
    cmd: python -m stages.report
    deps:
      - artifacts/${dataset}/${backbone}/train/${method}
      - artifacts/${dataset}/${backbone}/evaluate/${method}
      - metrics/runs/${dataset}/${regime}/${end_to_end.preset}/${method}
      - stages/report.py
      - zsd/config
      - zsd/evaluation
      - zsd/pipeline/report.py
      - zsd/structures
      - zsd/utils
    params: [method, dataset, regime, backbone, end_to_end.preset]
    metrics:
      - metrics/summary.json: {cache: false}

  collect:
    cmd: python -m stages.collect
    deps:
      - artifacts/${dataset}/config/results.json
      - artifacts/${dataset}/inputs/files.json
      - artifacts/${dataset}/split
      - artifacts/${dataset}/vectors.safetensors
      - artifacts/${dataset}/${backbone}/features
      - artifacts/${dataset}/${backbone}/folds
      - artifacts/${dataset}/${backbone}/train
      - artifacts/${dataset}/${backbone}/detections
      - artifacts/${dataset}/${backbone}/evaluate
      - artifacts/${dataset}/${backbone}/reference
      - stages/collect.py
      - zsd
    outs:
      - metrics/runs/${dataset}/${backbone}.json: {cache: false}
      - metrics/runs/${dataset}/inputs.json: {cache: false}
      - metrics/${dataset}/${backbone}: {cache: false}
      - artifacts/${dataset}/${backbone}/detections.jpg

  leaderboard:
    cmd: python -m stages.leaderboard
    deps:
      - metrics/runs
      - artifacts/${dataset}/config/results.json
      - artifacts/${dataset}/split
      - artifacts/${dataset}/${backbone}/detections
      - artifacts/${dataset}/${backbone}/evaluate
      - stages/leaderboard.py
      - zsd
    outs:
      - metrics/${dataset}/leaderboard.csv: {cache: false}
      - metrics/${dataset}/leaderboard.md: {cache: false}
      - metrics/${dataset}/losses.csv: {cache: false}
      - metrics/${dataset}/provenance.json: {cache: false}
      - metrics/${dataset}/audit.json: {cache: false}
      - metrics/tables.md: {cache: false}
      - metrics/findings.md: {cache: false}
      - metrics/means.md: {cache: false}
      - artifacts/${dataset}/report.html

  # Further rows. Where the params do not ask for its row, a stage leaves empty directories.

  end_to_end:
    cmd: python -m stages.end_to_end
    deps:
      - artifacts/${dataset}/config/detector.json
      - artifacts/${dataset}/inputs/preset.json
      - artifacts/${dataset}/download
      - artifacts/${dataset}/split
      - artifacts/${dataset}/vectors.safetensors
      - stages/end_to_end.py
      - zsd/config
      - zsd/data/image_dataset.py
      - zsd/data/images.py
      - zsd/data/manifest.py
      - zsd/embeddings/class_embeddings.py
      - zsd/engine/cache_writer.py
      - zsd/engine/checkpoint.py
      - zsd/engine/detector_factory.py
      - zsd/engine/detector_training.py
      - zsd/engine/distributed.py
      - zsd/engine/end_to_end_data.py
      - zsd/engine/end_to_end_trainer.py
      - zsd/engine/method_settings.py
      - zsd/engine/parallel.py
      - zsd/layers/roi_align.py
      - zsd/methods/shared
      - zsd/models/box_ops.py
      - zsd/models/device.py
      - zsd/models/encoders.py
      - zsd/models/extractor_config.py
      - zsd/models/faster_rcnn.py
      - zsd/models/faster_rcnn_boxes.py
      - zsd/models/faster_rcnn_context.py
      - zsd/models/faster_rcnn_extractor.py
      - zsd/models/faster_rcnn_inputs.py
      - zsd/models/faster_rcnn_roi_align.py
      - zsd/models/faster_rcnn_roi_heads.py
      - zsd/models/faster_rcnn_rpn.py
      - zsd/models/predictor.py
      - zsd/models/region_extractor.py
      - zsd/models/resnet_backbone.py
      - zsd/models/roi_sampling.py
      - zsd/models/state_dict.py
      - zsd/models/zero_shot_rcnn.py
      - zsd/pipeline/end_to_end.py
      - zsd/structures
      - zsd/utils
    outs:
      - artifacts/${dataset}/${regime}/${end_to_end.preset}/${method}/detector

  end_to_end_row:
    cmd: python -m stages.end_to_end_row
    deps:
      - artifacts/${dataset}/config/dataset.json
      - artifacts/${dataset}/config/detector.json
      - artifacts/${dataset}/config/end_to_end_row.json
      - artifacts/${dataset}/inputs/files.json
      - artifacts/${dataset}/inputs/vectors.json
      - artifacts/${dataset}/split
      - artifacts/${dataset}/vectors.safetensors
      - artifacts/${dataset}/${regime}/${end_to_end.preset}/${method}/detector
      - stages/end_to_end_row.py
      - zsd
    outs:
      - artifacts/${dataset}/${regime}/${end_to_end.preset}/${method}/train
      - artifacts/${dataset}/${regime}/${end_to_end.preset}/${method}/detections
      - metrics/runs/${dataset}/${regime}/${end_to_end.preset}/${method}: {cache: false}

  reference:
    cmd: python -m stages.reference
    deps:
      - artifacts/${dataset}/inputs/reference.json
      - artifacts/${dataset}/download
      - artifacts/${dataset}/split
      - stages/reference.py
      - zsd/config
      - zsd/data/image_dataset.py
      - zsd/data/images.py
      - zsd/data/manifest.py
      - zsd/engine/cache_writer.py
      - zsd/engine/distributed.py
      - zsd/engine/parallel.py
      - zsd/engine/reference_inference.py
      - zsd/evaluation
      - zsd/layers/transformer.py
      - zsd/methods/shared/box_iou.py
      - zsd/methods/shared/regions.py
      - zsd/models/box_ops.py
      - zsd/models/device.py
      - zsd/models/encoders.py
      - zsd/models/owlvit.py
      - zsd/models/postprocessing.py
      - zsd/models/region_extractor.py
      - zsd/pipeline/reference.py
      - zsd/structures
      - zsd/utils
    params: [reference, evaluate, "backbones.${backbone}.track"]
    outs:
      - artifacts/${dataset}/${backbone}/reference

  external:
    foreach: ${external}
    do:
      cmd: python -m stages.external ${key}
      deps:
        - artifacts/${dataset}/config/dataset.json
        - artifacts/${dataset}/inputs/files.json
        - artifacts/${dataset}/download
        - artifacts/${dataset}/split
        - stages/external.py
        - zsd
      params: ["external.${key}", evaluate]
      outs:
        - metrics/runs/${dataset}/external/${key}: {cache: false}

plots:
  - metrics/${dataset}/${backbone}/plots/precision_recall.csv:
      {template: zsd/reporting/line_plot.vega.json, x: recall, y: precision, title: ZSD precision and recall}
  - metrics/${dataset}/${backbone}/plots/trade_off.csv:
      {template: zsd/reporting/line_plot.vega.json, x: seen_map50, y: unseen_map50, title: Seen against unseen}
  - metrics/${dataset}/losses.csv:
      {template: zsd/reporting/line_plot.vega.json, x: step, y: loss, title: End-to-end training loss}
  - metrics/${dataset}/${backbone}/plots/hubness.png
  - metrics/${dataset}/${backbone}/plots/neighbours.png
  - metrics/${dataset}/${backbone}/plots/tsne.png
  - artifacts/${dataset}/${backbone}/detections.jpg
