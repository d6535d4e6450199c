"""Score runs' features without their heads: python -m benchmarks.class_means RUN..."""

import sys

from sklearn.metrics import balanced_accuracy_score
from torch.nn import functional as F

from rcl.prediction.predictor import Predictor
from rcl.reviewing.of_run import stream_of_run


def nearest_mean_accuracy(run: str) -> float:
    """With each class's mean taken anew from all training images, which no method may do."""
    predictor = Predictor(run)
    stream = stream_of_run(predictor.folder, None, None)
    (scored,), train = stream.scored.values(), stream.train
    means = F.normalize(train.labels.values.T @ F.normalize(predictor.net.embed(train.images)))
    predicted = (predictor.net.embed(scored.images) @ means.T).argmax(1)
    return balanced_accuracy_score(scored.labels.class_indices, predicted)


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        print(f"{nearest_mean_accuracy(folder):.1%}  {folder}")
