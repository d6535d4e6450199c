"""Whether the images in use are like those on which a model was measured."""

from collections import Counter

from rcl.base.wording import counted, some
from rcl.prediction.answers import Answerer, Prediction, ScreenedPrediction

FALSE_ALARMS = 0.05  # among usual images, unless the user gives another rate
SIGNIFICANCE = 0.01  # of all classes together, as the line is printed many times
LEAST_RATIO = 1.25
LEAST_IMAGES = 20


class Drift:
    """Answers are compared with answers, as a model's mistakes bias both alike."""

    def __init__(self, predictor: Answerer) -> None:
        predictor.watch_unknown(FALSE_ALARMS)
        self.predictor, self.answers, self.images, self.unknown = predictor, Counter[str](), 0, 0
        self.usual, self.usual_images = predictor.usual_answers()

    def count(self, answer: Prediction) -> None:
        self.images += 1
        self.answers.update(answer.classes)
        self.unknown += isinstance(answer, ScreenedPrediction) and answer.is_unknown

    def lines(self) -> list[str]:
        if self.images < LEAST_IMAGES:
            return []
        parts = []
        if self.predictor.unknown:
            parts.append(
                f"{self.unknown / self.images:.1%} are unknown, where "
                f"{self.predictor.unknown:.1%} is usual."
            )
        if self.usual_images >= LEAST_IMAGES:
            moved = self.moved()
            parts.append(f"Shares moved: {some(moved, 5)}." if moved else "No share has moved.")
        return [f"Drift in {counted(self.images, 'image')}: {' '.join(parts)}"] if parts else []

    def moved(self) -> list[str]:
        """By Fisher's exact test, the least likely first."""
        found = []
        for name, usual in zip(self.predictor.class_names, self.usual, strict=True):
            was, now = usual / self.usual_images, self.answers[name] / self.images
            if max(was, now) > LEAST_RATIO * min(was, now):
                chance = two_sided(self.answers[name], self.images, usual, self.usual_images)
                if chance < SIGNIFICANCE / len(self.usual):
                    found.append((chance, f"{name} from {was:.1%} to {now:.1%}"))
        return [text for _, text in sorted(found)]


def two_sided(count: int, images: int, other_count: int, other_images: int) -> float:
    from scipy.stats import fisher_exact  # here, as its import takes a while

    table = [[count, images - count], [other_count, other_images - other_count]]
    return float(fisher_exact(table).pvalue)
