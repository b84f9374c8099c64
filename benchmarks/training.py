"""Training beside its peers."""

import numpy as np

from benchmarks.measuring import PAPER, PEERS, Bench, ckn, metrics, run, show
from ckn_cli.artifacts.container import Artifact
from ckn_cli.context.neighbourhoods import Neighbourhoods
from ckn_cli.context.network import Network
from ckn_cli.labels import LabelTable, read_labels, write_labels

STEPS = 40


def alternation(bench: Bench) -> None:
    """One alternation at Table III's shape (generated), beside Eq. (3) in PyTorch without SVMs."""
    features, table = bench.generate("table3", 500, "8x10", 500, 95, 6, 0)
    context = bench.work / "context.npz"
    ckn("build-context", "--grid", "8x10", "--radius", 3, "-o", context)
    first, second = next(Artifact(features).blocks("features").blocks(2))
    seconds = {}
    for layers in (2, 3, 5, 9):
        train = ("train", features, table, *PAPER, "--C", 1, "--exact", "--context", context, "--layers", layers)
        short, long = (ckn(*train, "--steps", steps, "-o", bench.model) for steps in (1, 1 + STEPS))
        seconds[layers] = (long.seconds - short.seconds) / STEPS
        ours = f"{seconds[layers]:7.3f} s {long.peak_mib:6.0f} MiB"
        show(f"ckn, {layers} layers", ours, f"{seconds[layers] / seconds[2]:.2f}x the time of two layers")
        if layers in (3, 5):
            peer = run(bench.peers_python, PEERS / "literal_network.py", features, context, layers, 95)
            peer_seconds, peer_kernel = map(float, peer.output.split())
            M = Network.start(Neighbourhoods.read(Artifact(context)), layers).matrix()[0]
            difference = abs(np.vdot(M, first @ second.T) / peer_kernel - 1)
            remark = f"ckn is {peer_seconds / seconds[layers]:.0f}x as fast; kernels differ by {difference:.0e}"
            show(f"PyTorch, {layers} layers", f"{peer_seconds:7.2f} s {peer.peak_mib:6.0f} MiB", remark)


def _beside(
    bench: Bench, features: str, rows: dict[str, tuple], peers: tuple[str, ...], metric: str, stride: int = 1
) -> None:
    """Train with the options of each of `rows`, and then each peer, on every `stride`th label."""
    vocabulary = set(read_labels(bench.corel / "train.csv").vocabulary[::stride])
    table, truth = bench.work / "train.csv", bench.work / "test.csv"
    for path in (table, truth):
        whole = read_labels(bench.corel / path.name)
        write_labels(LabelTable(whole.ids, [tuple(vocabulary.intersection(row)) for row in whole.keywords]), path)
    (train, test), ours = bench.features(features, "1x1"), []
    for row, options in rows.items():
        ours.append(ckn("train", train, table, "--blank", "absent", *options, "-o", bench.model, repeat=2))
        show(f"{features}: ckn, {row}", ours[-1], f"{metric} {bench.accuracy(test, truth)[metric]:.1f}")
    for peer in peers:
        output = bench.work / "peer.npz"
        theirs = run(bench.peers_python, PEERS / "linear_svms.py", peer, train, table, test, output)
        ratios = ", ".join(f"{theirs.seconds / one.seconds:.1f}x" for one in ours)
        show(f"{features}: {peer}", theirs, f"{metric} {metrics(output, truth)[metric]:.1f}; ckn is {ratios} as fast")


def _svms(*options: str) -> dict[str, tuple]:
    """The peers' loss is the squared hinge."""
    return {loss: (*PAPER, "--C", 1, "--loss", loss, *options) for loss in ("hinge", "squared")}


def tuned(bench: Bench) -> None:
    """Default training beside the peers' grid searches, on Corel5k at 1x1, as whole commands."""
    peers = "scikit-learn, tuned", "train_1vsrest, tuned"
    _beside(bench, "dinov2-small", {"default training": ()}, peers, "map_concept")


def linear(bench: Bench) -> None:
    """One linear SVM per label with C = 1, likewise."""
    for features in "dinov2-small", "vgg16":
        _beside(bench, features, _svms(), ("scikit-learn", "train_1vsrest"), "map_concept")


def thresholds(bench: Bench) -> None:
    """The same with a threshold per label. Both sides get every fifth label only, as the peer is slow."""
    for features in "dinov2-small", "vgg16":
        _beside(bench, features, _svms("--calibrate"), ("train_thresholding",), "f1", stride=5)


def classwise(bench: Bench) -> None:
    """A context per label beside a shared one: Corel5k, bow, 4x5, eight steps."""
    (train, test), runs = bench.features("bow", "4x5"), {}
    for variant in ("layerwise", "classwise"):
        options = (*PAPER, "--C", 3, "--variant", variant, "--steps", 8)
        runs[variant] = ckn("train", train, bench.corel / "train.csv", *options, "-o", bench.model)
        accuracy = bench.accuracy(test, bench.corel / "test.csv")["map_concept"]
        ratio = runs[variant].seconds / runs["layerwise"].seconds
        show(variant, runs[variant], f"map_concept {accuracy:.1f}; {ratio:.1f}x the time of layerwise")
