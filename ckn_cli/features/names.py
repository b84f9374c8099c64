"""Labels' names as vectors in an image-text backbone's space. Each is computed once, and kept in the cache folder."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from ckn_cli.artifacts.extractor_spec import Recipe
from ckn_cli.errors import CknError
from ckn_cli.files.outputs import replacing

TEMPLATES = ("{}", "a photo of a {}.", "there is a {} in the scene.")
# What else a part of a photo may show. A name must beat these, so that a short list of names is not forced on a photo.
BACKGROUND = """
    sky, cloud, water, sea, river, snow, sand, rock, mountain, hill, field, grass, tree, forest, leaf, flower, soil,
    road, street, pavement, building, house, roof, wall, window, door, fence, bridge, tower, floor, ceiling, room,
    kitchen, office, shop, furniture, shelf, table, seat, curtain, carpet, lamp, screen, machine, tool, container, bag,
    toy, picture, sign, text, paper, food, drink, dish, fruit, person, face, hand, crowd, child, clothes, shoe, hat,
    animal, pet, insect, fish, vehicle, wheel, sport, statue, pattern, wood, metal, shadow, light, darkness, blur
""".replace(",", " ").split()


def name_vectors(recipe: Recipe, names: Sequence[str]) -> np.ndarray:
    """The mean of each name's vectors under the templates, of unit length: (n_names, width)."""
    texts = [name.replace("_", " ").lower() for name in names]
    vectors = {text: _kept(recipe, text) for text in texts}
    if missing := [text for text, vector in vectors.items() if vector is None]:
        from ckn_cli.features.transformers.siglip import embed_texts

        prompts = [template.format(text) for text in missing for template in TEMPLATES]
        means = embed_texts(recipe, prompts).reshape(len(missing), len(TEMPLATES), -1).mean(axis=1)
        for text, mean in zip(missing, means, strict=True):
            vectors[text] = vector = mean / np.linalg.norm(mean)
            _keep(_place(recipe, text), vector)
    return np.array([vectors[text] for text in texts], np.float32)


def _place(recipe: Recipe, text: str) -> Path:
    return (
        user_cache_path("ckn") / "names" / hashlib.sha256(ascii((recipe.sha256, TEMPLATES, text)).encode()).hexdigest()
    )


def _kept(recipe: Recipe, text: str) -> np.ndarray | None:
    try:
        return np.load(_place(recipe, text), allow_pickle=False)
    except (OSError, EOFError, ValueError):
        return None


def _keep(path: Path, vector: np.ndarray) -> None:
    with suppress(OSError, CknError):  # with no cache folder, it is computed again next time
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft, draft.open("wb") as file:
            np.save(file, vector)
