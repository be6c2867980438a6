"""The figures of "Attention Mechanism in Randomized Time Warping", to set beside ours."""

N_CLASSES = 174
TABLE_1 = (0.85, 0.85, 0.84, 0.84, 0.83, 0.80, 0.80, 0.77, 0.74, 0.68)
TABLE_2_FRACTIONS = (1.0, 0.2, 0.1)
# Top-1 on SSv2, by method and r_c.
TABLE_2 = {
    ("vivit", 1): (46.84, 47.53, 45.63),
    ("rtw", 1): (51.06, 48.29, 46.74),
    ("rtw", 2): (51.18, 48.90, 47.30),
    ("rtw", 3): (51.34, 49.00, 47.65),
    ("rtw", 5): (51.11, 49.10, 47.82),
}
