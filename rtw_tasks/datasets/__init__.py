"""Each layout of labelled clips into one manifest; splits and fractions; the drawn demo clips."""
