"""Names in xR-EgoPose's directory layout, which the reader and the renderer share."""

SPLITS = {"train": "TrainSet", "val": "ValSet", "test": "TestSet"}
SPLITS_FILE = "splits.json"  # our addition, at the root: the split of each motion capture subject
LENS_FILE = "lens.json"  # our addition, beside rgba/. Without it the lens is xR-EgoPose's.

BACKGROUND, OUTSIDE_CIRCLE, BODY = range(3)  # the paper's segmentation classes
