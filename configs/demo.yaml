# Every method on the drawn clips, sized for two cores.
backbone:
  name: vit_small_patch16_224.augreg_in21k
methods: [rtw_plus, rtw, vivit, dtw, mean_pool]
fractions: [1, 0.5, 0.25]
vivit:
  width: 192
  head_width: 16
  epochs: 60
