"""The input geometry of the verifier's networks, which training and inference must share."""

SEGMENTER_PX = 128
SEGMENTER_FILL = 0.7  # the fraction of the crop's side that the taught region spans
ALIGNER_PX = 48
CLASSIFIER_PX = 80
COMPARATOR_FILL = 0.75  # the fraction of the crop's side that the part's oriented box spans
MAX_CROP_ASPECT = 2.5  # a crop's short side is magnified at most this much more than its long side

LOCATOR_STRIDE = 4
LOCATOR_KERNEL_CELLS = 14
LOCATOR_SIZE_PX = 27.0  # the square root of the area of the part's oriented box, in the locator's input
LOCATOR_MAX_LENGTH_PX = 45.0  # the box's long side, if that limit is reached first
