"""SigLIP on CIFAR-100's test set from the names alone: python -m benchmarks.names_alone"""

from benchmarks.single_images import embedded
from rcl.config.loading import load_config
from rcl.data.cifar import CIFAR100
from rcl.models.class_texts import class_text, directions_of

SETTINGS = ("dataset=cifar100_lt", "backbone=siglip", "precision=int8")


def main() -> None:
    _, scored, width = embedded(*SETTINGS)
    model = load_config("strategy=bda", *SETTINGS)["backbone"]["model"]
    texts = [class_text(name, {}) for name in CIFAR100.class_names.split()]
    answers = (scored.rows[:, -width:] @ directions_of(model, texts).T).argmax(1).numpy()
    print(f"Accuracy {100 * (answers == scored.classes).mean():.2f}")


if __name__ == "__main__":
    main()
