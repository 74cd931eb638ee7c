# `dvc exp run -S` rewrites this file, and changes only the named line of this
# layout. A list of names may be written `a, b` or `[a, b]`.
method: ms_zero # whose metrics go to metrics/summary.json
dataset: shapes
seed: 0
regime: cached # or end_to_end, which also trains `method` on a Faster R-CNN
backbone: dinov2_small
vectors: paper # each method's own embedding type; or one type or source for all
launcher: python # for several GPUs: torchrun --standalone --nproc-per-node gpu

# A list gives values to try on held-out seen classes; anything else is fixed.
# An entry without `lr` or another list tries `tune.lr`.
methods:
  zenith:
    vectors: attributes+word2vec+descriptions
    joint: true
    unseen_bias:
    - 0.15
    - 0.05
    - 0.25
    on_aligned: {unseen_bias: 0.15, alignment: [0.75, 1.0, 0.0]}
  ridge: {vectors: attributes+word2vec, alpha: [1.0, 0.3, 3.0]}
  devise: {vectors: glove}
  conse: {vectors: attributes}
  ms_zero_s: {vectors: attributes}
  ms_zero_v: {vectors: glove}
  ms_zero: {vectors: attributes+glove, fusion: avg_n, on_coco: {fusion: avg_u}}
  ms_zero_pp:
    vectors: attributes
    on_coco: {vectors: glove, fusion: avg_u, semantic_metric: l2}
  mlc: {vectors: word2vec, transfer_temperature: 4}
  sb: {vectors: sentence}
  lab: {vectors: sentence}
  dses: {vectors: sentence}
  td: {vectors: descriptions}
  san: {vectors: word2vec}
  hre: {vectors: attributes}
  pl: {vectors: word2vec}
  blc: {vectors: word2vec}
  gtnet: {vectors: word2vec}
  su: {vectors: word2vec}

# Ablation rows: a method with its selected settings and these overrides. Only
# calibration is selected again. A variant of a method not listed above is skipped.
variants:
  ms_zero_avg_u: {method: ms_zero, fusion: avg_u}
  ms_zero_avg_n: {method: ms_zero, fusion: avg_n}
  ms_zero_max: {method: ms_zero, fusion: max}
  ms_zero_s_glove: {method: ms_zero_s, vectors: glove}
  ms_zero_v_attributes: {method: ms_zero_v, vectors: attributes}
  ms_zero_pp_no_correlation: {method: ms_zero_pp, correlation_weight: 0}
  mlc_zsh: {method: mlc, context: false, dynamic_background: false}
  mlc_zsh_mlh: {method: mlc, dynamic_background: false}
  zenith_words: {method: zenith, vectors: word2vec}
  zenith_independent: {method: zenith, joint: false}
  zenith_no_whitening:
    method: zenith
    shrinkage: 1000
    typicality_shrinkage: 1000
  zenith_plain_seen: {method: zenith, joint: false, damp_atypical: false}
  zenith_unlabeled: {method: zenith, unlabeled: true}

# The methods whose detections and embedding spaces are plotted, if they are
# listed above. The last is also scored under other evaluators' conventions.
figures: ms_zero_s, ms_zero_v, ms_zero

propose:
  per_image: 100
  nms: 0.7
  channels: 96
  epochs: 4
  lr: 0.0012
  background_weight: 1.0
  balance: 0.2
  max_images: 8000

features:
  core: 1.0
  context_grid: 3

cache: # of backbone feature maps
  gigabytes: 20

folds:
  count: 3
  images: 200
  epochs: 2

unlabeled: # for the rows that set `unlabeled: true`
  directory: # by default, the training images that the split drops
  max_images: 2000

tune: {trials: 3, lr: [0.001, 0.0002, 0.00004], objectness_power: [2, 4], 
    temperature: [0.1, 0.3, 0.03, 0.01], seen_temperature: [0.1, 0.03], 
    seen_weight: [1.0, 0.1, 0.01]}

train:
  seeds: 3
  epochs: 2
  images: 32
  foreground: 4
  background: 4
  balance: 1.0

evaluate:
  per_image: 100
  nms: 0.4

backbones:
  dinov2_small:
    architecture: dinov2
    weights: facebook/dinov2-small
    layers: 10, 12
    proposal_layers: 5, 10
    surround_weight: 0.5
    size: 448
    track: label_free
  resnet50:
    architecture: resnet50
    weights: timm/resnet50.tv_in1k
    layers: 3, 4
    size: 576
    track: imagenet
  siglip:
    architecture: siglip
    weights: google/siglip-base-patch16-224
    size: 304
    track: open_vocabulary
    locator:
      architecture: dinov2
      weights: facebook/dinov2-small
      layers: 10
      size: 448

end_to_end:
  preset: small
  images_at_once: 4
  workers: 4
  checkpoint_seconds: 120

# docs/end-to-end.md says which of these values the papers state.
presets:
  small: # for a CPU
    architecture: resnet18
    weights: timm/resnet18.a1_in1k
    pooling: c5
    min_size: 256
    max_size: 352
    first_trained_stage: 4
    optimizer: adamw
    lr: 0.001
    backbone_lr_factor: 0.05
    weight_decay: 0.05
    batch: 4
    epochs: 2
    warmup_steps: 50
    lr_milestones:
    - 1.6
    rpn_post_nms_top_n_train: 100
    box_batch_size_per_image: 32
    rpn_post_nms_top_n_test: 50
  ms_zero_cpu: # MS-Zero's structure on a CPU
    base: small
    architecture: resnet50
    weights: timm/resnet50.tv_in1k
    pooling: c4
    min_size: 224
    max_size: 320
    epochs: 1.5
    lr_milestones:
    - 1.2
    roi_size: 6
    box_batch_size_per_image: 12
    box_positive_fraction: 0.5
    rpn_post_nms_top_n_test: 30
  mlc_cpu: # MLC's structure on a CPU
    base: small
    pooling: pyramid
    min_size: 224
    max_size: 320
    first_pyramid_stage: 2
    pyramid_channels: 128
    canonical_scale: 64
    anchor_sizes: 32, 64, 128, 224
  ms_zero_voc: # for voc
    architecture: resnet101
    weights: timm/resnet101.tv_in1k
    pooling: c4
    batch: 1
    lr: 0.001
    lr_milestones:
    - 5
    epochs: 8
    scoring: paper
  ms_zero_coco: # for coco_48_17
    base: ms_zero_voc
    lr_milestones: []
    epochs: 5
  mlc_coco: # for coco_48_17 and coco_65_15
    architecture: resnet50
    weights: timm/resnet50.tv_in1k
    pooling: pyramid
    min_size: 800
    max_size: 1333
    batch: 16
    lr: 0.02
    epochs: 12
    warmup_steps: 500
    lr_milestones:
    - 8
    - 11
    box_batch_size_per_image: 512
    rpn_post_nms_top_n_test: 1000
    scoring: paper
    box_nms_thresh: 0.5

# An OWL-ViT, which was trained on boxes of the unseen classes. It is ranked
# separately, in these tracks.
reference:
  weights: google/owlvit-base-patch32
  prompt: a photo of a
  tracks: open_vocabulary

# Results of other codebases: `NAME: {dataset: voc07_val, detections: a.json}`.
external: {}

# `zsd reproduce` makes these in turn, each with `dvc exp run`.
tables:
  voc07_val: {dataset: voc07_val, backbone: dinov2_small}
  coco_48_17_mini: {dataset: coco_48_17_mini, backbone: dinov2_small}
  coco_65_15_mini: {dataset: coco_65_15_mini, backbone: dinov2_small}
  voc0712_val: {dataset: voc0712_val, backbone: dinov2_small}
  voc0712_val_imagenet: {dataset: voc0712_val, backbone: resnet50}
  voc07_val_b: {dataset: voc07_val_b, backbone: dinov2_small}
  voc07_val_c: {dataset: voc07_val_c, backbone: dinov2_small}
  voc07_val_imagenet: {dataset: voc07_val, backbone: resnet50}
  voc07_val_open_vocabulary: {dataset: voc07_val, backbone: siglip}
  voc07_val_ms_zero: {base: voc07_val, preset: ms_zero_cpu, methods: ms_zero}
  voc07_val_mlc:
    base: voc07_val
    preset: mlc_cpu
    methods: mlc, mlc_zsh_mlh, mlc_zsh

# metrics/means.md ranks the rows by their mean over each entry's datasets.
means:
  voc07_splits:
    datasets: voc07_val, voc07_val_b, voc07_val_c

# Paths are relative to $ZSD_DATA, by default data/. An entry inherits the keys
# that it lacks from its `base`.
datasets:
  shapes:
    note: A smoke benchmark on generated images. It shows that the pipeline 
      works, not which method is best.
    protocol: coco
    generated: shapes
    smoke: true
    resolution: 0.4375
    train:
    - annotations: train.json
    test:
    - annotations: test.json
    unseen: striped circle, dotted triangle, plain cross
    unused: dotted star
    vectors:
      attributes: attributes.csv
      sentence: sentence
      descriptions: descriptions
  voc07_val:
    note: PASCAL VOC 2007, from train to val. The papers train on far more 
      images and test on others.
    published_as: voc
    resolution: 0.75
    protocol: voc
    archives: voc2007_trainval
    train:
    - annotations: VOCdevkit/VOC2007/ImageSets/Main/train.txt
    test:
    - annotations: VOCdevkit/VOC2007/ImageSets/Main/val.txt
    extra:
    - annotations: VOCdevkit/VOC2007/ImageSets/Main/train.txt
      body_parts: true
    unseen: car, dog, sofa, train
    vectors:
      attributes: voc-attributes
      glove: voc-glove
      word2vec: voc-word2vec
      sentence: sentence
      descriptions: descriptions
  voc07_val_b:
    base: voc07_val
    note: A further split of PASCAL VOC 2007, with 12 seen and 4 unseen classes,
      on the images without a car, dog, sofa or train.
    published_as: ''
    train:
    - annotations: VOCdevkit/VOC2007/ImageSets/Main/train.txt
      without: car, dog, sofa, train
    test:
    - annotations: VOCdevkit/VOC2007/ImageSets/Main/val.txt
      without: car, dog, sofa, train
    extra:
    - annotations: VOCdevkit/VOC2007/ImageSets/Main/train.txt
      without: car, dog, sofa, train
      body_parts: true
    unseen: bicycle, bus, diningtable, pottedplant
  voc07_val_c:
    base: voc07_val_b
    unseen: boat, chair, motorbike, tvmonitor
  voc0712_val:
    base: voc07_val
    note: PASCAL VOC, from 2007 train and 2012 trainval to 2007 val. The papers 
      also train on 2007 val, and test on 2007 test.
    archives: voc2007_trainval, voc2012_trainval
    train:
    - annotations: VOCdevkit/VOC2007/ImageSets/Main/train.txt
    - annotations: VOCdevkit/VOC2012/ImageSets/Main/trainval.txt
  voc:
    base: voc07_val
    note: PASCAL VOC, from 2007 and 2012 trainval to 2007 test, as in MS-Zero.
    archives: voc2007_trainval, voc2007_test, voc2012_trainval
    train:
    - annotations: VOCdevkit/VOC2007/ImageSets/Main/trainval.txt
    - annotations: VOCdevkit/VOC2012/ImageSets/Main/trainval.txt
    test:
    - annotations: VOCdevkit/VOC2007/ImageSets/Main/test.txt
    extra:
    - annotations: VOCdevkit/VOC2007/ImageSets/Main/trainval.txt
      body_parts: true
  coco_48_17:
    note: COCO 2014, 48 seen and 17 unseen classes. Papers share no single test 
      set; this one is every val2014 image with an unseen object.
    protocol: coco
    archives: coco2014_annotations, coco2014_train, coco2014_val
    train:
    - annotations: coco/annotations/instances_train2014.json
      images: coco/train2014
    test:
    - annotations: coco/annotations/instances_val2014.json
      images: coco/val2014
    unseen: airplane, bus, cat, dog, cow, elephant, umbrella, tie, snowboard, 
      skateboard, cup, knife, cake, couch, keyboard, sink, scissors
    unused: traffic light, fire hydrant, stop sign, parking meter, sports ball, 
      baseball bat, baseball glove, tennis racket, wine glass, hot dog, potted 
      plant, dining table, cell phone, teddy bear, hair drier
    vectors:
      attributes: coco-attributes
      glove: coco-glove
      word2vec: coco-word2vec
      sentence: sentence
      descriptions: descriptions
  coco_65_15:
    base: coco_48_17
    note: COCO 2014, 65 seen and 15 unseen classes.
    archives: coco2014_annotations, coco2014_train, coco2014_val, 
      voc2007_trainval
    extra:
    - annotations: VOCdevkit/VOC2007/ImageSets/Main/train.txt
      body_parts: true
    unseen: airplane, train, parking meter, cat, bear, suitcase, frisbee, 
      snowboard, fork, sandwich, hot dog, toilet, mouse, toaster, hair drier
    unused: []
  coco_48_17_mini:
    base: coco_48_17
    note: A small subset, not the COCO benchmark. The val2017 images with a 
      person, a third of them for testing. No toaster is left to train on, so 47
      classes are seen.
    published_as: coco_48_17
    archives: coco2017_annotations, coco2017_val
    train:
    - annotations: coco/annotations/instances_val2017.json
      images: coco/val2017
      holding: person
      id_divisor: 3
      id_remainders:
      - 1
      - 2
    test:
    - annotations: coco/annotations/instances_val2017.json
      images: coco/val2017
      holding: person
      id_divisor: 3
      id_remainders:
      - 0
    unused: traffic light, fire hydrant, stop sign, parking meter, sports ball, 
      baseball bat, baseball glove, tennis racket, wine glass, hot dog, potted 
      plant, dining table, cell phone, teddy bear, hair drier, toaster
  coco_65_15_mini:
    base: coco_65_15
    note: A small subset, not the COCO benchmark. The val2017 images with a 
      person, a third of them for testing.
    published_as: coco_65_15
    archives: coco2017_annotations, coco2017_val, voc2007_trainval
    train:
    - annotations: coco/annotations/instances_val2017.json
      images: coco/val2017
      holding: person
      id_divisor: 3
      id_remainders:
      - 1
      - 2
    test:
    - annotations: coco/annotations/instances_val2017.json
      images: coco/val2017
      holding: person
      id_divisor: 3
      id_remainders:
      - 0
download:
  voc2007_trainval:
    url: 
      https://thor.robots.ox.ac.uk/pascal/VOC/voc2007/VOCtrainval_06-Nov-2007.tar
    md5: c52e279531787c972589f7e41ab4ae64
    provides: VOCdevkit/VOC2007/ImageSets/Main/trainval.txt
  voc2007_test:
    url: https://thor.robots.ox.ac.uk/pascal/VOC/voc2007/VOCtest_06-Nov-2007.tar
    md5: b6e924de25625d8de591ea690078ad9f
    provides: VOCdevkit/VOC2007/ImageSets/Main/test.txt
  voc2012_trainval:
    url: 
      https://thor.robots.ox.ac.uk/pascal/VOC/voc2012/VOCtrainval_11-May-2012.tar
    md5: 6cd6e144f989b92b3379bac3b3de84fd
    provides: VOCdevkit/VOC2012/ImageSets/Main/trainval.txt
  coco2014_annotations:
    url: http://images.cocodataset.org/annotations/annotations_trainval2014.zip
    md5: 0a379cfc70b0e71301e0f377548639bd
    into: coco
    provides: coco/annotations/instances_val2014.json
  coco2014_train:
    url: http://images.cocodataset.org/zips/train2014.zip
    md5: 0da8c0bd3d6becc4dcb32757491aca88
    into: coco
    provides: coco/train2014
  coco2014_val:
    url: http://images.cocodataset.org/zips/val2014.zip
    md5: a3d79f5ed8d289b7a7554ce06a5782b3
    into: coco
    provides: coco/val2014
  coco2017_annotations:
    url: http://images.cocodataset.org/annotations/annotations_trainval2017.zip
    md5: f4bbac642086de4f52a3fdda2de5fa2c
    into: coco
    provides: coco/annotations/instances_val2017.json
  coco2017_val:
    url: http://images.cocodataset.org/zips/val2017.zip
    md5: 442b8da7639aecaf257c1dceb8ba8c80
    into: coco
    provides: coco/val2017
