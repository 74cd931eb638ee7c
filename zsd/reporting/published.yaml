# Metrics that the papers published, in percent. Nothing here was measured by zsd.
# published.py defines the fields.
papers:
  ms_zero:
    citation: Gupta et al., "A Multi-Space Approach to Zero-Shot Object Detection", WACV 2020
    architecture: resnet101
    presets: [ms_zero_voc, ms_zero_coco]
  mlc:
    citation: Wei and Ma, "Zero-Shot Object Detection with Multi-label Context"
    architecture: resnet50_fpn
    presets: [mlc_coco]

# How a method, and each of its variants, differs from the published one under any params.
# paper_tables.py explains each term.
departures:
  devise: [background vector]
  ms_zero_s: [background vector]
  ms_zero_v: [background vector]
  ms_zero: [background vector]
  ms_zero_pp: [background vector]
  conse: [centering]
  hre: [system]
  sb: [system]
  dses: [system]
  td: [system]
  pl: [system]
  gtnet: [system]
  blc: [system]

# `columns` maps each heading to one of our metrics, and `classes` selects each class's AP50.
# `vectors` gives the embedding types of the rows for which they are known.
# A row is one of our methods or variants; null is a metric that the paper does not report.
# `different_evaluator` lists the rows whose published evaluator is known to differ from ours.
tables:
  - name: ms_zero_1
    title: MS-Zero, table 1. mAP50 on PASCAL VOC
    paper: ms_zero
    dataset: voc
    preset: ms_zero_voc
    note: The paper calls HRE ZSD-YOLO, and quotes its metrics from Demirel et al.
    vectors: &voc_vectors
      devise: glove
      conse: attributes
      ms_zero_s: attributes
      ms_zero_v: glove
      ms_zero: attributes+glove
      ms_zero_avg_u: attributes+glove
      ms_zero_max: attributes+glove
      ms_zero_avg_n: attributes+glove
      ms_zero_pp: attributes
    columns: &subsets {seen: test_seen_map50, unseen: test_unseen_map50, mix: test_mix_map50}
    rows:
      devise: [59.22, 50.63, 46.57]
      conse: [73.19, 55.30, 56.61]
      hre: [65.60, 54.20, 52.33]
      ms_zero_s: [75.93, 55.55, 57.95]
      ms_zero_v: [70.47, 51.39, 56.44]
      ms_zero: [74.49, 62.15, 60.05]
      ms_zero_pp: [76.09, 57.07, 61.08]

  - name: ms_zero_2
    title: MS-Zero, table 2. AP50 of each unseen class of PASCAL VOC
    paper: ms_zero
    dataset: voc
    preset: ms_zero_voc
    vectors: *voc_vectors
    class_metric: zsd_ap50 # on VOC, the ZSD images are those with unseen objects only
    classes: [car, dog, sofa, train]
    rows:
      devise: [44.22, 81.51, 48.73, 28.07]
      conse: [62.24, 83.70, 58.16, 17.08]
      hre: [55.00, 82.00, 55.00, 26.00]
      ms_zero_s: [60.40, 85.89, 54.15, 21.78]
      ms_zero_v: [38.42, 83.79, 54.34, 29.04]
      ms_zero: [69.00, 86.80, 65.99, 26.81]
      ms_zero_pp: [55.24, 89.15, 58.39, 25.5]

  - name: ms_zero_3
    title: MS-Zero, table 3. mAP50 and recall on COCO 48/17
    paper: ms_zero
    dataset: coco_48_17
    preset: ms_zero_coco
    note: &unseen_only >-
      Unseen metrics are on images with unseen objects only. The COCO subsets have no such image,
      since each has a person.
    vectors: &coco_vectors {<<: *voc_vectors, ms_zero_pp: glove}
    columns:
      seen: test_seen_map50
      unseen: test_unseen_map50
      unseen recall: test_unseen_recall50
      mix: test_mix_map50
    rows:
      devise: [30.3, 10.6, null, 21.5]
      conse: [42.4, 9.3, null, 30.5]
      dses: [null, 0.70, 27.19, null]
      ms_zero_s: [42.6, 9.8, null, 30.8]
      ms_zero_v: [37.7, 12.2, null, 26.6]
      ms_zero: [42.4, 12.9, null, 30.7]
      ms_zero_pp: [35.0, 13.8, 35.0, 26.0]

  - name: ms_zero_4
    title: MS-Zero, table 4. AP50 of each unseen class of COCO 48/17
    paper: ms_zero
    dataset: coco_48_17
    preset: ms_zero_coco
    note: *unseen_only
    vectors: *coco_vectors
    class_metric: test_unseen_ap50
    classes: [airplane, bus, cat, dog, cow, elephant, umbrella, tie, snowboard, skateboard, cup, knife, cake, couch, keyboard, sink, scissors]
    rows:
      devise: [26.1, 28.1, 12.1, 8.5, 23.7, 7.1, 0, 0, 0.8, 0.3, 4.8, 0.4, 15.6, 20.1, 13.7, 14.1, 5.8]
      conse: [10.7, 51.8, 0, 10.1, 0, 25.3, 0.1, 0, 5.5, 5.9, 8.5, 2.3, 2.7, 26.1, 1.5, 0, 8.4]
      ms_zero_s: [11.8, 48.8, 0, 9.4, 0, 24.1, 0.2, 0, 11.5, 2.2, 9, 3.6, 3.8, 32.9, 0.8, 0, 8.8]
      ms_zero_v: [8.8, 36.5, 13.7, 11.0, 34.2, 4.7, 0.3, 0, 2.5, 0.4, 9.3, 2.9, 11.8, 30.1, 19, 14.2, 7.7]
      ms_zero: [10.9, 51.0, 2.7, 8.0, 35.1, 12.9, 0, 0, 10.9, 0.7, 10.5, 0.5, 5.8, 40.6, 21.5, 1.0, 7.0]
      ms_zero_pp: [19.6, 35.5, 4.3, 9.3, 33.0, 4.0, 0.1, 0, 3.5, 5.0, 10.3, 1.1, 20.0, 41.5, 26.3, 13.6, 7.1]

  - name: ms_zero_5_voc
    title: MS-Zero, table 5. Ways to fuse the two spaces, mAP50 on PASCAL VOC
    paper: ms_zero
    dataset: voc
    preset: ms_zero_voc
    vectors: *voc_vectors
    columns: *subsets
    rows:
      ms_zero_avg_u: [68.15, 55.25, 54.57]
      ms_zero_max: [73.45, 57.35, 58.75]
      ms_zero_avg_n: [74.49, 62.15, 60.05]

  - name: ms_zero_5_coco
    title: MS-Zero, table 5. Ways to fuse the two spaces, mAP50 on COCO 48/17
    paper: ms_zero
    dataset: coco_48_17
    preset: ms_zero_coco
    note: *unseen_only
    vectors: *coco_vectors
    columns: *subsets
    rows:
      ms_zero_avg_u: [42.4, 12.9, 30.7]
      ms_zero_max: [43.3, 10.0, 31.3]
      ms_zero_avg_n: [43.5, 11.2, 31.4]

  - name: ms_zero_vectors_voc
    title: MS-Zero, the choice of vectors. mAP50 on PASCAL VOC
    paper: ms_zero
    dataset: voc
    preset: ms_zero_voc
    note: The paper gives MS-Zero-S attributes and MS-Zero-V GloVe, and no metric for the reverse.
    vectors: *voc_vectors
    columns: *subsets
    rows:
      ms_zero_s: [75.93, 55.55, 57.95]
      ms_zero_s_glove: [null, null, null]
      ms_zero_v: [70.47, 51.39, 56.44]
      ms_zero_v_attributes: [null, null, null]

  - name: ms_zero_vectors_coco
    title: MS-Zero, the choice of vectors. mAP50 on COCO 48/17
    paper: ms_zero
    dataset: coco_48_17
    preset: ms_zero_coco
    note: *unseen_only
    vectors: *coco_vectors
    columns: *subsets
    rows:
      ms_zero_s: [42.6, 9.8, 30.8]
      ms_zero_s_glove: [null, null, null]
      ms_zero_v: [37.7, 12.2, 26.6]
      ms_zero_v_attributes: [null, null, null]

  - name: mlc_1_48_17
    title: MLC, table 1. ZSD on COCO 48/17
    paper: mlc
    dataset: coco_48_17
    preset: mlc_coco
    note: The paper's SB row holds the metrics of Bansal's plain baseline.
    different_evaluator: [pl, blc]
    vectors: &mlc_vectors {mlc: word2vec, mlc_zsh: word2vec, mlc_zsh_mlh: word2vec} # as in BLC
    columns: &zsd
      recall at 0.4: zsd_recall40
      recall at 0.5: zsd_recall50
      recall at 0.6: zsd_recall60
      mAP50: zsd_map50
    rows:
      sb: [34.46, 22.14, 11.31, 0.32]
      dses: [40.23, 27.19, 13.63, 0.54]
      td: [45.50, 34.30, 18.10, null]
      pl: [null, 43.59, null, 10.10]
      gtnet: [47.30, 44.60, 35.50, null]
      blc: [51.33, 48.87, 45.03, 10.60]
      mlc: [56.03, 52.52, 47.73, 11.30]

  - name: mlc_1_65_15
    title: MLC, table 1. ZSD on COCO 65/15
    paper: mlc
    dataset: coco_65_15
    preset: mlc_coco
    different_evaluator: [pl, blc]
    vectors: *mlc_vectors
    columns: *zsd
    rows:
      pl: [null, 37.72, null, 12.40]
      blc: [57.23, 54.68, 51.22, 14.70]
      mlc: [60.11, 57.81, 52.49, 15.70]

  - name: mlc_2_48_17
    title: MLC, table 2. GZSD on COCO 48/17
    paper: mlc
    dataset: coco_48_17
    preset: mlc_coco
    different_evaluator: [pl, blc]
    vectors: *mlc_vectors
    columns: &gzsd
      seen mAP50: gzsd_seen_map50
      seen recall: gzsd_seen_recall50
      unseen mAP50: gzsd_unseen_map50
      unseen recall: gzsd_unseen_recall50
      HM mAP50: gzsd_hm_map50
      HM recall: gzsd_hm_recall50
    rows:
      dses: [null, 15.02, null, 15.32, null, 15.17]
      pl: [35.92, 38.24, 4.12, 26.32, 7.39, 31.18]
      blc: [42.10, 57.56, 4.50, 46.36, 8.20, 51.37]
      mlc: [47.26, 71.46, 5.39, 50.92, 9.68, 59.46]

  - name: mlc_2_65_15
    title: MLC, table 2. GZSD on COCO 65/15
    paper: mlc
    dataset: coco_65_15
    preset: mlc_coco
    different_evaluator: [pl, blc]
    vectors: *mlc_vectors
    columns: *gzsd
    rows:
      pl: [34.07, 36.38, 12.40, 37.16, 18.18, 36.76]
      blc: [36.00, 56.39, 13.10, 51.65, 19.20, 53.92]
      mlc: [40.95, 67.83, 14.86, 59.64, 21.81, 63.47]

  - name: mlc_3_48_17
    title: MLC, table 3. The zero-shot head, with context, and with the learned background, on COCO 48/17
    paper: mlc
    dataset: coco_48_17
    preset: mlc_coco
    vectors: *mlc_vectors
    columns: *gzsd
    rows:
      mlc_zsh: [40.7, 65.1, 4.5, 43.1, 7.7, 51.8]
      mlc_zsh_mlh: [47.1, 70.9, 5.5, 45.3, 9.8, 55.3]
      mlc: [47.2, 71.4, 5.3, 50.9, 9.6, 59.4]

  - name: mlc_3_65_15
    title: MLC, table 3. The zero-shot head, with context, and with the learned background, on COCO 65/15
    paper: mlc
    dataset: coco_65_15
    preset: mlc_coco
    vectors: *mlc_vectors
    columns: *gzsd
    rows:
      mlc_zsh: [32.0, 60.6, 12.7, 54.3, 18.2, 57.3]
      mlc_zsh_mlh: [39.2, 65.7, 14.6, 55.0, 21.3, 59.9]
      mlc: [40.9, 67.8, 14.8, 59.6, 21.8, 63.4]

# The papers' claims, as differences between rows: `metric` is greater in `higher` than in `lower`.
# Result records identify a claim by its `statement`.
claims:
  - {statement: Two spaces beat the semantic one, metric: zsd_map50, higher: ms_zero, lower: ms_zero_s}
  - {statement: Two spaces beat the visual one, metric: zsd_map50, higher: ms_zero, lower: ms_zero_v}
  - {statement: Two spaces have less hubness than the semantic one, metric: hubness, higher: ms_zero_s, lower: ms_zero}
  - {statement: The correlation loss improves detection, metric: zsd_map50, higher: ms_zero_pp, lower: ms_zero_pp_no_correlation}
  - {statement: Context helps seen classes, metric: gzsd_seen_map50, higher: mlc_zsh_mlh, lower: mlc_zsh}
  - {statement: Context helps unseen classes, metric: gzsd_unseen_map50, higher: mlc_zsh_mlh, lower: mlc_zsh}
  - {statement: A learned background raises unseen recall, metric: gzsd_unseen_recall50, higher: mlc, lower: mlc_zsh_mlh}
