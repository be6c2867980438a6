# Every other preset and settings file starts from this one. docs/settings.md lists all keys.
rtw:
  videos_per_subspace: [1, 2, 3, 5]
