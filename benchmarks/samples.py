"""Real sentences and photographs, since rounding treats random inputs quite differently."""

from collections.abc import Sequence

import numpy as np
import skimage
from cases import Inputs
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

_SENTENCES = """
The train to Leeds was cancelled.
How do I reset the password on my router?
Whisk three eggs with a little milk, and pour them into a hot pan.
Shares fell by four per cent after the company warned of lower profits.
She had never seen the sea before, and stood a long time without speaking.
A compiler translates a program from one language into another.
Thanks, that worked!
The patient reported a dry cough and a mild fever that had lasted for six days.
Heavy snow is expected over high ground tonight, with strong winds from the north-east.
Two dogs are chasing a red ball across the park.
The tenant shall pay the rent on the first day of each month, without any deduction.
Our goalkeeper saved a penalty in the last minute, but we still lost 2-1.
Glaciers carve deep valleys, which fill with water when the ice retreats.
I wouldn't buy this kettle again: the lid broke within a week and nobody answered my emails.
What is the capital of Australia?
In 1815 the eruption of a distant volcano ruined the next year's harvests across Europe.
Every prime greater than three is one more or one less than a multiple of six.
Please leave your bags at reception if you arrive before noon.
The orchestra tuned quietly while latecomers looked for their seats.
Bees find their way home by the angle of the sun, even when it is behind a cloud, and tell the rest of the hive where the flowers are by dancing.
"""  # noqa: E501
# Of those that ship with scikit-image. No photograph is in both lists.
CALIBRATING = ("astronaut", "coffee", "hubble_deep_field", "brick", "coins", "retina")
MEASURING = ("chelsea", "rocket", "camera", "immunohistochemistry", "grass", "moon")
_CROPS = 4
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def sentences(model: str) -> list[Inputs]:
    """The inputs of one call for each sentence, from the tokenizer of a model on the hub."""
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.no_padding()
    return [
        {
            "input_ids": np.array([tokens.ids]),
            "attention_mask": np.array([tokens.attention_mask]),
            "token_type_ids": np.array([tokens.type_ids]),
        }
        for tokens in tokenizer.encode_batch(_SENTENCES.strip().splitlines())
    ]


def photographs(names: Sequence[str], side: int = 224) -> list[Inputs]:
    """The inputs of one call for each of a few square crops of each photograph."""
    random, calls = np.random.default_rng(0), []
    for name in names:
        image = getattr(skimage.data, name)()
        image = image if image.ndim == 3 else skimage.color.gray2rgb(image)
        for share in np.linspace(1, 0.5, _CROPS):
            size = int(share * min(image.shape[:2]))
            top, left = (random.integers(length - size + 1) for length in image.shape[:2])
            crop = skimage.transform.resize(image[top:, left:][:size, :size], (side, side))
            pixels = ((crop - _IMAGENET_MEAN) / _IMAGENET_DEVIATION).transpose(2, 0, 1)
            calls.append({"pixel_values": np.ascontiguousarray(pixels[None], np.float32)})
    return calls
