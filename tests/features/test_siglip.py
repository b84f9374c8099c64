"""SigLIP against transformers' own pipeline, on a tiny model with random weights; and downloaded weights."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pictures import assert_same_arrays, write_pictures
from PIL import Image

from ckn_cli.artifacts.feature_sets import FeatureSet
from ckn_cli.features.names import TEMPLATES, name_vectors
from ckn_cli.features.transformers.siglip import ImageTower
from ckn_cli.grid import Grid

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from ckn_cli.features import torch_devices  # noqa: E402

TOWER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}


@pytest.fixture
def model(ckn, monkeypatch):
    """The model in the folder `tiny`, whose features of three photos are in x.npz."""
    import tokenizers

    monkeypatch.setattr(torch_devices, "fastest_dtype", lambda device: torch.float32)
    torch.manual_seed(0)
    config = transformers.SiglipConfig(
        text_config=TOWER | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 0}, vision_config=TOWER
    )
    model = transformers.SiglipModel(config).eval().requires_grad_(False)
    model.save_pretrained("tiny")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"pad": 0, "?": 1, "a": 2, "red": 3, "fox": 4}, "?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="pad").save_pretrained("tiny")
    write_pictures(Path("photos"), 3)
    ckn("extract", "photos", "--features", "siglip2-base", "--weights", "tiny/model.safetensors", "-o", "x.npz")
    return model


def test_both_towers_agree_with_the_librarys_pipeline(model):
    (source,) = FeatureSet.load("x.npz").sources
    processor = transformers.SiglipImageProcessor(resample=Image.Resampling.BILINEAR)  # as SigLIP 2's settings have it
    pixels = processor([Image.open(f"photos/{number}.png") for number in range(3)], return_tensors="pt").pixel_values
    prompts = [template.format("red fox") for template in TEMPLATES]
    ids = transformers.AutoTokenizer.from_pretrained("tiny")(
        prompts, padding="max_length", max_length=64, return_tensors="pt"
    )
    theirs = model(input_ids=ids.input_ids, pixel_values=pixels)
    assert source.parts["photo_features"].read()[:, :32] == pytest.approx(theirs.image_embeds.numpy(), abs=0.02)
    whole = source.packings["regions"].unpack(source.parts["regions"].read())[:, 0]
    assert np.vecdot(whole, theirs.image_embeds.numpy()).min() > 0.98
    expected = torch.nn.functional.normalize(theirs.text_embeds.mean(0), dim=0).numpy()
    assert name_vectors(source.extractor.recipe, ["Red_Fox"])[0] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("size", [96, 224, 256])
def test_on_a_pytorch_device_the_image_tower_is_exact_at_any_size(model, size):
    inputs, tower = (
        np.random.default_rng(0).normal(size=(2, size, size, 3)).astype(np.float32),
        ImageTower("siglip2-base"),
    )
    tower.load(Path("tiny/model.safetensors"), size, "cpu:0")
    ours = tower.forward(inputs, [Grid(1, 1)])
    pixels = torch.tensor(inputs).permute(0, 3, 1, 2)
    theirs = model.vision_model(pixel_values=pixels, interpolate_pos_encoding=True, output_hidden_states=True)
    np.testing.assert_allclose(ours.regions[:, 0, 0], theirs.pooler_output, atol=1e-4)
    np.testing.assert_allclose(ours.tokens.reshape(2, -1, 32), theirs.hidden_states[-2], atol=1e-3)
    np.testing.assert_allclose(ours.cells[:, 0], theirs.last_hidden_state.mean(1), atol=1e-4)


def test_siglip_runs_without_pytorch_and_with_no_telemetry(model):
    script = """if True:
        import os, sys
        sys.modules.update(torch=None, timm=None, transformers=None)
        from ckn_cli.cli import main
        for line in "extract photos --like x.npz -o y.npz", "train y.npz --keywords words.txt -o model.npz":
            main(line.split(), standalone_mode=False)
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    """
    Path("words.txt").write_text("red\n")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
    assert_same_arrays("x.npz", "y.npz")


def test_a_model_annotates_without_the_text_tower(model, ckn, monkeypatch):
    Path("words.txt").write_text("fox\n")
    ckn("train", "x.npz", "--keywords", "words.txt", "-o", "model.npz")
    monkeypatch.delattr("ckn_cli.features.transformers.siglip.embed_texts")
    monkeypatch.delattr("ckn_cli.heads.names.name_vectors")
    assert len(ckn("annotate", "model.npz", "photos").stdout.splitlines()) == 3


def test_downloaded_weights_are_recorded_and_others_refused(ckn, monkeypatch):
    import huggingface_hub
    import timm
    from safetensors.torch import save_file

    def publish(revision):
        Path(revision).mkdir()
        save_file(timm.create_model("test_resnet").state_dict(), f"{revision}/model.safetensors")
        monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: revision)

    write_pictures(Path("photos"), 3)
    Path("t.csv").write_text("image,labels\n0.png,a\n1.png,b\n2.png,a\n")
    publish("abc")
    ckn("extract", "photos", "--features", "timm:test_resnet", "-o", "old.npz")
    ckn("train", "old.npz", "t.csv", "-o", "model.npz")
    assert json.loads(ckn("info", "model.npz", "--json").stdout)["extractor"]["revision"] == "abc"
    publish("def")
    assert "its content differs" in ckn("annotate", "model.npz", "photos", fails=True).output
    ckn("extract", "photos", "--features", "timm:test_resnet", "-o", "new.npz")
    assert "another extractor" in ckn("annotate", "model.npz", "new.npz", fails=True).output
    ckn("annotate", "model.npz", "photos", "--weights", "abc/model.safetensors")
