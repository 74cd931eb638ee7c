seed: 0

# Paths are relative to $ZSD_DATA, and archives are those of ../params.yaml.
data:
  archives: coco2017_annotations, coco2017_val, voc2007_trainval
  train:
    coco: # the training images of the COCO subsets, with all their boxes
      annotations: coco/annotations/instances_val2017.json
      images: coco/val2017
      holding: person
      id_divisor: 3
      id_remainders: [1, 2]
    voc: # since each of those has a person
      annotations: VOCdevkit/VOC2007/ImageSets/Main/train.txt
      without: person
      id_divisor: 4
  test:
    coco: # half of their test images
      annotations: coco/annotations/instances_val2017.json
      images: coco/val2017
      holding: person
      id_divisor: 6
    voc:
      annotations: VOCdevkit/VOC2007/ImageSets/Main/val.txt
      without: person
      id_divisor: 7

backbone:
  architecture: siglip
  weights: google/siglip2-base-patch16-384
  size: 384
  keep_aspect_ratio: false
  track: open_vocabulary
  locator:
    architecture: dinov2
    weights: facebook/dinov2-small
    layers: 10
    size: 448

prompt: a photo of a {}

propose:
  epochs: 4

regions:
  per_image: 150

scorer:
  adapter_steps: 700
  adapter_lr: 0.0005
  background_fraction: 0.65
  calibrator_steps: 2000
  calibrator_lr: 0.01
  folds: 3
  nms: 0.55
  absent_fraction: 0.009

probes: # further names that `evaluate` measures
  synonyms: # each with the class that it should find
    man, woman: person
    people: person
    bike: bicycle
    puppy: dog
    # These are not in the vocabulary.
    two-wheeler: bicycle
    pooch: dog
  meaningless: asdfgh, florp, zxqy
