# Train against validation with the pretrained ViT-B: the preset for sweeps.
device: cuda # A cluster scaled to zero must wait for GPUs, not fall back to its CPUs.
methods: [rtw, vivit, rtw_plus, mean_pool]
data:
  test_split: validation
