"""The classifiers, detectors and segmenters that PaddleX, PaddleClas, PaddleDetection and PaddleSeg export."""
