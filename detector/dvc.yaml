# data > propose > regions > train > predict > evaluate
#                   embed --+    predict_owlvit --+
#
# Run `dvc repro detector/dvc.yaml` in the project's directory. The benchmark depends on none of it.
stages:
  data:
    wdir: ..
    cmd: python -m detector.data
    deps:
      - detector/config.py
      - detector/data.py
      - zsd/config
      - zsd/data
      - zsd/layers
      - zsd/models/backbone.py
      - zsd/models/batching.py
      - zsd/models/device.py
      - zsd/models/encoder_loading.py
      - zsd/models/encoders.py
      - zsd/models/frozen_encoder.py
      - zsd/models/library_encoders.py
      - zsd/models/preprocessing_encoder.py
      - zsd/models/resnet_encoder.py
      - zsd/models/state_dict.py
      - zsd/models/vit_encoders.py
      - zsd/structures
      - zsd/utils
    params:
      - detector/params.yaml: [data]
    outs:
      - build/detector/data: {cache: false}

  propose:
    wdir: ..
    cmd: python -m detector.propose
    deps:
      - build/detector/data
      - detector/config.py
      - detector/data.py
      - detector/propose.py
      - zsd/config
      - zsd/data
      - zsd/engine/cache_writer.py
      - zsd/engine/distributed.py
      - zsd/engine/feature_map_store.py
      - zsd/engine/optimization.py
      - zsd/engine/parallel.py
      - zsd/engine/proposal_losses.py
      - zsd/engine/proposal_training.py
      - zsd/layers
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
      - zsd/structures
      - zsd/utils
    params:
      - detector/params.yaml: [seed, backbone.locator, propose]
    outs:
      - build/detector/network.safetensors: {cache: false}

  embed:
    wdir: ..
    cmd: python -m detector.embed
    deps:
      - detector/vocabulary.yaml
      - detector/config.py
      - detector/embed.py
      - zsd/config
      - zsd/data
      - zsd/embeddings/concept_vocabulary.py
      - zsd/embeddings/siglip_encoder.py
      - zsd/layers
      - zsd/models/backbone.py
      - zsd/models/batching.py
      - zsd/models/device.py
      - zsd/models/encoder_loading.py
      - zsd/models/encoders.py
      - zsd/models/frozen_encoder.py
      - zsd/models/library_encoders.py
      - zsd/models/preprocessing_encoder.py
      - zsd/models/resnet_encoder.py
      - zsd/models/state_dict.py
      - zsd/models/vit_encoders.py
      - zsd/structures
      - zsd/utils
    params:
      - detector/params.yaml: [backbone.weights, prompt]
    outs:
      - build/detector/vocabulary.safetensors: {cache: false}

  regions:
    wdir: ..
    cmd: python -m detector.regions
    deps:
      - build/detector/data
      - build/detector/network.safetensors
      - detector/config.py
      - detector/data.py
      - detector/regions.py
      - zsd/config
      - zsd/data
      - zsd/engine/cache_writer.py
      - zsd/engine/distributed.py
      - zsd/engine/parallel.py
      - zsd/layers
      - zsd/methods/shared/box_iou.py
      - zsd/methods/shared/layers.py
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
      - zsd/models/open_vocabulary_regions.py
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
      - zsd/structures
      - zsd/utils
    params:
      - detector/params.yaml: [backbone, regions]
    outs:
      - build/detector/regions: {cache: false}

  train:
    wdir: ..
    cmd: python -m detector.train
    deps:
      - build/detector/data
      - build/detector/network.safetensors
      - build/detector/regions
      - build/detector/vocabulary.safetensors
      - detector/config.py
      - detector/data.py
      - detector/metrics.py
      - detector/regions.py
      - detector/scorer_training.py
      - detector/train.py
      - zsd/config
      - zsd/data
      - zsd/embeddings/concept_vocabulary.py
      - zsd/embeddings/name_queries.py
      - zsd/embeddings/siglip_encoder.py
      - zsd/embeddings/source_names.py
      - zsd/engine/cache_writer.py
      - zsd/engine/distributed.py
      - zsd/engine/optimization.py
      - zsd/engine/parallel.py
      - zsd/evaluation
      - zsd/layers
      - zsd/methods/shared/box_iou.py
      - zsd/methods/shared/layers.py
      - zsd/methods/shared/regions.py
      - zsd/models/backbone.py
      - zsd/models/batching.py
      - zsd/models/box_ops.py
      - zsd/models/device.py
      - zsd/models/duplicate_decay.py
      - zsd/models/encoder_loading.py
      - zsd/models/encoders.py
      - zsd/models/feature_pyramid.py
      - zsd/models/frozen_encoder.py
      - zsd/models/library_encoders.py
      - zsd/models/model_directory.py
      - zsd/models/name_scorer.py
      - zsd/models/open_vocabulary_directory.py
      - zsd/models/open_vocabulary_regions.py
      - zsd/models/postprocessing.py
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
      - zsd/structures
      - zsd/utils
    params:
      - detector/params.yaml: [seed, backbone, scorer]
    outs:
      - build/detector/model: {cache: false}

  predict:
    wdir: ..
    cmd: python -m detector.predict
    deps:
      - build/detector/data
      - build/detector/model
      - detector/config.py
      - detector/data.py
      - detector/predict.py
      - detector/predictions.py
      - zsd/config
      - zsd/data
      - zsd/embeddings/concept_vocabulary.py
      - zsd/embeddings/name_queries.py
      - zsd/embeddings/siglip_encoder.py
      - zsd/embeddings/source_names.py
      - zsd/engine/cache_writer.py
      - zsd/engine/detection_model.py
      - zsd/engine/distributed.py
      - zsd/engine/open_vocabulary_model.py
      - zsd/engine/parallel.py
      - zsd/layers
      - zsd/methods/shared/box_iou.py
      - zsd/methods/shared/layers.py
      - zsd/methods/shared/regions.py
      - zsd/models/backbone.py
      - zsd/models/batching.py
      - zsd/models/box_ops.py
      - zsd/models/device.py
      - zsd/models/duplicate_decay.py
      - zsd/models/encoder_loading.py
      - zsd/models/encoders.py
      - zsd/models/feature_pyramid.py
      - zsd/models/frozen_encoder.py
      - zsd/models/library_encoders.py
      - zsd/models/model_directory.py
      - zsd/models/name_scorer.py
      - zsd/models/open_vocabulary_directory.py
      - zsd/models/open_vocabulary_regions.py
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
      - zsd/structures
      - zsd/utils
    params:
      - detector/params.yaml: [probes]
    outs:
      - build/detector/predictions/default: {cache: false}

  predict_owlvit:
    wdir: ..
    cmd: python -m detector.predict_owlvit
    deps:
      - build/detector/data
      - detector/config.py
      - detector/data.py
      - detector/predict_owlvit.py
      - detector/predictions.py
      - zsd/config
      - zsd/data
      - zsd/engine/cache_writer.py
      - zsd/engine/detection_model.py
      - zsd/engine/distributed.py
      - zsd/engine/parallel.py
      - zsd/engine/reference_model.py
      - zsd/layers
      - zsd/methods/shared/box_iou.py
      - zsd/methods/shared/regions.py
      - zsd/models/backbone.py
      - zsd/models/batching.py
      - zsd/models/box_ops.py
      - zsd/models/device.py
      - zsd/models/encoder_loading.py
      - zsd/models/encoders.py
      - zsd/models/frozen_encoder.py
      - zsd/models/library_encoders.py
      - zsd/models/owlvit.py
      - zsd/models/preprocessing_encoder.py
      - zsd/models/region_extractor.py
      - zsd/models/resnet_encoder.py
      - zsd/models/state_dict.py
      - zsd/models/vit_encoders.py
      - zsd/structures
      - zsd/utils
    params:
      - detector/params.yaml: [probes]
    outs:
      - build/detector/predictions/owlvit: {cache: false}

  evaluate:
    wdir: ..
    cmd: python -m detector.evaluate
    deps:
      - build/detector/data
      - build/detector/model
      - build/detector/predictions/default
      - build/detector/predictions/owlvit
      - detector/config.py
      - detector/data.py
      - detector/evaluate.py
      - detector/metrics.py
      - detector/predictions.py
      - zsd/config
      - zsd/data
      - zsd/engine/cache_writer.py
      - zsd/engine/detection_model.py
      - zsd/engine/distributed.py
      - zsd/engine/parallel.py
      - zsd/engine/reference_model.py
      - zsd/evaluation
      - zsd/layers
      - zsd/methods/shared/box_iou.py
      - zsd/methods/shared/regions.py
      - zsd/models/backbone.py
      - zsd/models/batching.py
      - zsd/models/box_ops.py
      - zsd/models/device.py
      - zsd/models/encoder_loading.py
      - zsd/models/encoders.py
      - zsd/models/frozen_encoder.py
      - zsd/models/library_encoders.py
      - zsd/models/open_vocabulary_directory.py
      - zsd/models/owlvit.py
      - zsd/models/postprocessing.py
      - zsd/models/preprocessing_encoder.py
      - zsd/models/region_extractor.py
      - zsd/models/resnet_encoder.py
      - zsd/models/state_dict.py
      - zsd/models/vit_encoders.py
      - zsd/structures
      - zsd/utils
    params:
      - detector/params.yaml: [probes]
    outs:
      - metrics/detector.json: {cache: false}
