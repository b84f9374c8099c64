"""Large collections. All features here are generated."""

from collections.abc import Sequence

from benchmarks.measuring import PAPER, Bench, ckn, show


def _growth(bench: Bench, sizes: Sequence[tuple[int, int]], *tokens: str) -> None:
    """Default training at each number of photos and of labels."""
    runs = []
    for n_images, n_labels in sizes:
        test, inputs = (
            bench.generate(name, count, "4x5", 768 if tokens else 128, n_labels, max(3, n_labels // 100), seed, *tokens)
            for name, count, seed in (("test", 2000, 1), ("train", n_images, 0))
        )
        runs.append(ckn("train", *inputs, "-o", bench.model))
        accuracy, ratio = bench.accuracy(*test), runs[-1].seconds / runs[0].seconds
        remark = f"map_concept {accuracy['map_concept']:.1f}, f1 {accuracy['f1']:.1f}; {ratio:.1f}x the first's time"
        show(f"{n_images:,} photos, {n_labels:,} labels{', tokens' * bool(tokens)}", runs[-1], remark)


def tenfold(bench: Bench) -> None:
    """Default training on 4,000 and 40,000 photos at 4x5: with 128 features, and with 768 and tokens."""
    for tokens in (), ("--tokens",):
        _growth(bench, [(4000, 40), (40_000, 40)], *tokens)


def many_labels(bench: Bench) -> None:
    """The same with tokens, for 300 and 3,000 labels with 40 examples each."""
    _growth(bench, [(4000, 300), (4000, 3000)], "--tokens")


def imageclef(bench: Bench) -> None:
    """The second paper's size: 4,096 features, 251 labels and ten SVMs each. It needs 10 GB of disk."""
    inputs = bench.generate("train", 44_272, "1x1", 4096, 251, 1, 0)
    options = (*PAPER, "--C", 1, "--ensemble", 10, "--combine", "vote")
    show("train on 44,272 photos", ckn("train", *inputs, *options, "-o", bench.model))
    features, table = bench.generate("test", 500_000, "1x1", 4096, 251, 1, 1)
    predictions = bench.work / "predictions.npz"
    show("annotate 500,000", ckn("annotate", bench.model, features, "--memory", "4G", "-o", predictions))
    features.unlink()
    show("evaluate 500,000", ckn("evaluate", predictions, table))
    show("enrich 500,000", ckn("enrich", table, "--reference", inputs[1], "-o", bench.work / "enriched.csv"))
