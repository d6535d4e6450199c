"""What a text encoder reads for a class, and the direction that it gives."""

from collections.abc import Mapping, Sequence

from torch import Tensor

NO_TEXT_ENCODER = "needs a pretrained backbone with a text encoder, such as siglip"


def class_text(name: str, descriptions: Mapping[str, str]) -> str:
    if name in descriptions:
        return f"a photo of {descriptions[name].strip().rstrip('.')}."
    return f"a photo of a {name.replace('_', ' ')}."


def directions_of(model: str, texts: Sequence[str]) -> Tensor:
    # Here, as the library takes seconds to import.
    from rcl.models.backbones.transformers_format.texts import text_directions

    return text_directions(model, texts)
