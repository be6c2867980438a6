# The paper's protocol as we read it: fine-tune once on train plus validation, then test on test.
device: cuda # A cluster scaled to zero must wait for GPUs, not fall back to its CPUs.
methods: [rtw, vivit, mean_pool]
data:
  test_split: test
  train_on_validation: true
finetune:
  protocol: once
  epochs: 30
  batch_size: 64
  micro_batch: 8
