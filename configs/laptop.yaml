# Your own clips without a GPU: a small backbone on fewer frames, and the cheap motion stream.
encoders: [backbone, motion]
backbone:
  name: vit_small_patch16_224.augreg_in21k
  recording_rate: 2
video:
  max_frames: 24
