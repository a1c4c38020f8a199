"""Functions with smooth factors on unbounded ranges, in logarithms, so that a tail is as accurate as a peak."""
