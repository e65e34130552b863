"""`opwell.torch.DataLoader`, beside PyTorch's."""

import gc
import io
import itertools
import json
import random
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import opwell
from tests.support import mock_driver
from tests.support.daemons import Daemon, wait_until
from tests.support.data import noise

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
DataLoader = pytest.importorskip("opwell.torch").DataLoader
v1, v2, data = (
    torchvision.transforms,
    pytest.importorskip("torchvision.transforms.v2"),
    torch.utils.data,
)

PICTURES = noise((23, 20, 24, 3))
DECODE = opwell.Pipeline().decode_image(3)
RANDOM = v1.Compose([v1.RandomCrop(12), v1.RandomHorizontalFlip(), v1.ToTensor()])
FIXED = v1.Compose([v1.CenterCrop(16), v1.ToTensor(), v1.Normalize([0.5] * 3, [0.25] * 3)])
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Each picture is a class of its own."""
    folder = tmp_path_factory.mktemp("folder")
    for index, picture in enumerate(PICTURES):
        (folder / f"{index:02}").mkdir()
        Image.fromarray(picture).save(folder / f"{index:02}/a.png")
    return folder


@pytest.fixture
def paths(root):
    return sorted(map(str, root.glob("*/a.png")))


def folder(root, transform=RANDOM, **options):
    return torchvision.datasets.ImageFolder(root, transform, **options)


def assert_same(ours, theirs, exact=True):
    tolerance = 0 if exact else 1e-6
    torch.testing.assert_close(list(ours), list(theirs), rtol=0, atol=tolerance, check_stride=True)


def generator(seed=5):
    return torch.Generator().manual_seed(seed)


class Rows(data.Dataset):
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]


class Shards(data.IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        worker = data.get_worker_info()
        return iter(self.rows[worker.id :: worker.num_workers] if worker else self.rows)


class PythonShuffle(data.Sampler):
    def __iter__(self):
        return iter(random.sample(range(len(PICTURES)), len(PICTURES)))


ORDERS = {
    "plain": lambda _: {"batch_size": 5},
    "shuffled": lambda _: {"batch_size": 5, "shuffle": True, "drop_last": True},
    "generator": lambda _: {"batch_size": 4, "shuffle": True, "generator": generator()},
    "weighted": lambda x: {
        "batch_size": 4,
        "sampler": data.WeightedRandomSampler([1] * len(x), 17),
    },
    "sharded": lambda x: {"batch_size": 3, "sampler": data.DistributedSampler(x, 2, 1)},
    "python": lambda _: {"batch_size": 4, "sampler": PythonShuffle()},
    "batches": lambda _: {"batch_sampler": [[3, 1], [4], [1, 5, 9]]},
}


@pytest.mark.parametrize("order", ORDERS)
def test_an_image_folder_gives_pytorchs_batches_in_pytorchs_order(root, order):
    def epochs(kind):
        torch.manual_seed(0)
        random.seed(0)
        dataset = folder(root, FIXED)
        loader = kind(dataset, **ORDERS[order](dataset))
        assert order == "python" or len(loader) == len(list(loader))
        return [*loader, *loader]

    assert_same(epochs(DataLoader), epochs(data.DataLoader), exact=False)


def test_an_image_folder_is_never_indexed_and_starts_no_workers(root, monkeypatch):
    monkeypatch.setattr(Image, "open", None)
    dataset = data.Subset(data.Subset(folder(root), range(2, 20)), [5, 0, 7])
    ((_, labels),) = DataLoader(dataset, 3, num_workers=4, worker_init_fn=lambda _: 1 / 0)
    assert labels.tolist() == [7, 2, 9]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", ["targets", "loader", "fake", "collate"])
def test_torchvisions_other_datasets_and_options(root, kind, workers):
    def collate(rows):
        return {"x": torch.stack([x for x, _ in rows]).flip(0), "y": [y for _, y in rows]}

    tensors = v2.Compose([v2.CenterCrop(8), v2.ToDtype(torch.float32, scale=True)])
    dataset = {
        "targets": lambda: folder(root, FIXED, target_transform=lambda y: torch.eye(23)[y][None]),
        "loader": lambda: folder(root, tensors, loader=torchvision.io.decode_image),
        "fake": lambda: torchvision.datasets.FakeData(9, (1, 20, 20), transform=v1.ToTensor()),
        "collate": lambda: folder(root, FIXED),
    }[kind]()
    options = {"batch_size": 6, "collate_fn": collate if kind == "collate" else None}
    ours = list(DataLoader(dataset, num_workers=workers, **options))
    torch.testing.assert_close(ours, list(data.DataLoader(dataset, **options)))


def test_a_changed_transform_applies_from_the_next_epoch(root):
    loader = DataLoader(dataset := folder(root), 30, memory_format=torch.channels_last)
    assert next(iter(loader))[0].shape == (23, 3, 12, 12)
    dataset.transform = FIXED
    images = next(iter(loader))[0]
    assert images.shape == (23, 3, 16, 16)
    assert images.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize(("kind", "workers"), [(Rows, 0), (Rows, 2), (Shards, 0), (Shards, 2)])
@pytest.mark.parametrize("form", ["paths", "contents", "records", "pillow", "tensors"])
def test_other_datasets_with_a_pipeline(paths, form, kind, workers):
    make = {
        "paths": lambda path: path,
        "contents": lambda path: Path(path).read_bytes(),
        # As Hugging Face's datasets give them, without decoding and with it.
        "records": lambda path: {"bytes": Path(path).read_bytes(), "path": "a.png"},
        "pillow": lambda path: Image.open(path).convert("RGB"),
        "tensors": lambda path: torch.from_numpy(np.array(Image.open(path))),
    }[form]
    rows = [{"image": make(path), "label": i, "name": f"n{i}"} for i, path in enumerate(paths)]
    pipeline = opwell.Pipeline().flip(True) if form == "tensors" else DECODE.flip(True)
    seen = []
    for batch in DataLoader(kind(rows), 4, num_workers=workers, pipeline=pipeline):
        labels = batch["label"].tolist()
        assert np.array_equal(batch["image"], PICTURES[labels, :, ::-1])
        assert batch["name"] == [f"n{i}" for i in labels]
        seen += labels
    assert sorted(seen) == list(range(23))


def test_workers_are_started_once(paths):
    class Who(Rows):
        def __getitem__(self, index):
            return self.rows[index], torch.multiprocessing.current_process().pid

    loader = DataLoader(Who(paths), 4, num_workers=2, pipeline=DECODE)
    next(iter(loader))
    first, second = ({int(pid) for _, pids in loader for pid in pids} for _ in range(2))
    assert first == second
    assert len(first) == 2


def test_masks_boxes_views_and_mixing_come_through(root, paths):
    boxes = [torch.tensor([[2.0, 3, 10, 9]] * (i % 3)).view(-1, 4) for i in range(23)]
    rows = [
        (path, {"mask": torch.from_numpy(PICTURES[i, ..., 1].copy()), "boxes": boxes[i]})
        for i, path in enumerate(paths)
    ]
    ((images, targets),) = DataLoader(Rows(rows), 23, pipeline=DECODE.flip(True))
    assert torch.equal(targets["mask"], images[..., 1])
    assert [x.tolist() for x in targets["boxes"]] == [[[14, 3, 22, 9]] * (i % 3) for i in range(23)]

    views = DECODE.views([opwell.Pipeline().center_crop(n) for n in (8, 12)])
    (((small, large), labels),) = DataLoader(folder(root, None), 23, pipeline=views)
    assert torch.equal(small, large[:, 2:-2, 2:-2])
    assert labels.tolist() == list(range(23))

    mixing = DECODE.normalize(0, 1).mixup(num_classes=23)
    ((images, labels),) = DataLoader(folder(root, None), 23, pipeline=mixing)
    expected = torch.einsum("nc,chwk->nhwk", labels, torch.from_numpy(PICTURES).float())
    torch.testing.assert_close(images, expected, atol=1e-3, rtol=0)


def test_a_collate_fn_gets_images_of_different_sizes():
    rows = [(PICTURES[i, : 10 + i], {"boxes": torch.ones(i, 4), "id": i}) for i in range(4)]
    flip = opwell.Pipeline().flip(False, True)
    (batch,) = DataLoader(Rows(rows), 4, collate_fn=list, pipeline=flip)
    for i, (image, target) in enumerate(batch):
        assert np.array_equal(image, rows[i][0][::-1])
        assert (target["id"], target["boxes"].tolist()) == (i, [[1, 9 + i, 1, 9 + i]] * i)


def test_a_seed_repeats_a_run_and_ranks_and_epochs_differ(root, monkeypatch):
    def run(rank=0, global_seed=None, **options):
        monkeypatch.setenv("RANK", str(rank))
        torch.manual_seed(random.getrandbits(32) if global_seed is None else global_seed)
        loader = DataLoader(folder(root), 23, **options)
        return [images.numpy().tobytes() for _ in range(2) for images, _ in loader]

    assert run(seed=1, shuffle=True) == run(seed=1, shuffle=True, prefetch=0)
    assert run(global_seed=1, shuffle=True) == run(global_seed=1, shuffle=True)
    assert len({*run(seed=1), *run(seed=2), *run(1, seed=1), *run(), *run()}) == 10
    before = torch.get_rng_state()
    list(DataLoader(folder(root), 23, shuffle=True, seed=1))
    assert torch.equal(torch.get_rng_state(), before)


def saved_and_loaded(state):
    torch.save(json.loads(json.dumps(state)), file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("order", [*ORDERS, "workers", "iterable"])
@pytest.mark.parametrize("seed", [None, 3])
def test_a_state_resumes_mid_epoch_with_the_same_batches(root, paths, order, seed):
    def make():
        if order in ORDERS:
            return DataLoader(dataset := folder(root), seed=seed, **ORDERS[order](dataset))
        dataset, shuffle = (Rows(paths), True) if order == "workers" else (Shards(paths), None)
        return DataLoader(
            dataset, 4, shuffle, num_workers=2, pipeline=DECODE.random_crop(9), seed=seed
        )

    loader = make()
    list(loader)
    if order == "sharded":
        loader.sampler.set_epoch(1)
    batches = iter(loader)
    next(batches), next(batches)
    state = saved_and_loaded(loader.state_dict())
    rest, later = list(batches), list(loader)
    assert rest

    resumed = make()
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    before = torch.get_rng_state()
    assert_same(resumed, rest)
    assert torch.equal(torch.get_rng_state(), before)
    if seed is not None or order == "generator":
        assert_same(resumed, later)


def test_a_state_between_epochs_and_one_after_resuming(root):
    def make():
        return DataLoader(folder(root), 4, True, generator=generator())

    loader, resumed, again = make(), make(), make()
    list(loader)
    resumed.load_state_dict(saved_and_loaded(loader.state_dict()))
    expected = list(loader)
    assert_same(itertools.islice(resumed, 2), expected[:2])
    again.load_state_dict(resumed.state_dict())
    assert_same(itertools.islice(again, 1), expected[2:3])
    resumed.load_state_dict(again.state_dict())
    assert_same(resumed, expected[3:])


def test_a_state_of_format_1_is_still_read(root):
    state = {"format": 1, "epoch": 2, "batches": 0, "checksum": 0, "rank": 0, "seed": 9}
    state |= {"sampler_epoch": None, "random": {"generators": []}}
    loader, resumed = DataLoader(folder(root), 8, True, seed=9), DataLoader(folder(root), 8, True)
    list(loader), list(loader)
    assert loader.state_dict() == state
    resumed.load_state_dict(state)
    assert_same(resumed, loader)
    next(iter(plain := DataLoader(folder(root), 3)))
    assert plain.state_dict()["checksum"] == 3889877340
    assert plain.state_dict()["random"].keys() == {"generators", "torch", "python", "numpy"}


def test_a_wrong_state_is_refused(root):
    loader = DataLoader(folder(root), 4, True)
    next(iter(loader))
    state = loader.state_dict()
    for wrong, text in [
        ({}, "not the state_dict"),
        (state | {"format": 2}, "format 2"),
        (state | {"batches": -1}, "batches"),
        ({"format": 1}, "epoch"),
        (state | {"random": state["random"] | {"torch": [1]}}, "random"),
    ]:
        with pytest.raises(opwell.InvalidArgumentError, match=text):
            loader.load_state_dict(wrong)
    other = DataLoader(folder(root), 5, True)
    other.load_state_dict(state)
    with pytest.raises(opwell.InvalidArgumentError, match="cannot resume"):
        iter(other)


def test_a_bad_file_raises_with_its_path_or_is_skipped(root, tmp_path, caplog):
    dataset = folder(root)
    (tmp_path / "bad.png").write_text("no picture")
    for index in (1, 4, 5):
        dataset.samples[index] = (str(tmp_path / "bad.png"), index)
    with pytest.raises(opwell.InvalidArgumentError, match=r"bad\.png"):
        list(DataLoader(dataset, 2))
    batches = list(DataLoader(data.Subset(dataset, range(8)), 2, skip_errors=True))
    assert [(len(x), y.tolist()) for x, y in batches] == [(1, [0]), (2, [2, 3]), (2, [6, 7])]
    assert caplog.text.count("bad.png") == 3
    with pytest.raises(opwell.InvalidArgumentError, match="every batch"):
        list(DataLoader(data.Subset(dataset, [4, 5]), skip_errors=True))


def test_bad_arguments(root, paths):
    views = DECODE.views([opwell.Pipeline()] * 2)
    for dataset, options, text in [
        (Rows(paths), {}, "pass pipeline="),
        (folder(root, None), {}, "pass pipeline="),
        (folder(root), {"pipeline": DECODE}, "only one"),
        (folder(root, v1.Lambda(abs)), {}, "Lambda"),
        (Rows(paths), {"pipeline": RANDOM}, "from_torchvision"),
        (Rows(paths), {"pipeline": views, "collate_fn": list}, "views"),
        (folder(root), {"batch_size": None}, "Pipeline.stream"),
        (folder(root), {"seed": 0.5}, "seed"),
        (folder(root), {"prefetch": -1}, "prefetch"),
        (folder(root), {"memory_format": "last"}, "memory_format"),
    ]:
        with pytest.raises(opwell.InvalidArgumentError, match=text):
            DataLoader(dataset, **options)


def test_an_epoch_survives_the_daemon_and_a_dropped_loader_frees_its_memory(root, caplog):
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        expected = list(DataLoader(folder(root), 2, True, seed=0))
        loader = DataLoader(folder(root), 2, True, seed=0, client=client)
        batches = iter(loader)
        got = [next(batches)]
        daemon.kill()
        threading.Timer(0.3, daemon.start).start()
        with caplog.at_level("INFO", "opwell"):
            assert_same([*got, *batches], expected)
        assert loader.waits.batches == 12
        assert f"epoch 0: {loader.waits}" in caplog.text
        list(loader)
        assert client.info().shared_memory_bytes > 0
        del loader, batches
        gc.collect()
        wait_until(lambda: client.info().shared_memory_bytes == 0, 8)


@pytest.mark.parametrize("where", ["shared", "cpu"])
def test_batches_on_the_card(root, paths, device, daemon, cpu_daemon, monkeypatch, where):
    mock = mock_driver.driver_for(device, monkeypatch)
    if mock is None and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no GPU support")
    if mock:
        monkeypatch.setattr("opwell.torch._batches._uploaded", lambda tensor, _: tensor)
    rows = [{"image": x, "mask": PICTURES[i, ..., 0], "label": i} for i, x in enumerate(paths)]
    with opwell.Client((daemon if where == "shared" else cpu_daemon).address) as client:
        for dataset, options in [
            (folder(root), {}),
            (folder(root), {"memory_format": torch.channels_last}),
            (folder(root), {"collate_fn": lambda rows: data.default_collate(rows[::-1])}),
            (Rows(rows), {"pipeline": DECODE.random_crop(9)}),
        ]:
            ours = list(DataLoader(dataset, 8, seed=0, client=client, device="cuda:0", **options))
            expected = list(DataLoader(dataset, 8, seed=0, **options))
            torch.testing.assert_close(
                ours, expected, rtol=0, atol=0, check_stride=True, check_device=False
            )
            tensors = ours[0].values() if isinstance(ours[0], dict) else ours[0]
            assert mock or all(tensor.is_cuda for tensor in tensors)
        assert mock is None or (mock.calls["map"] > 0) == (where == "shared")


def write_shapes(root, count, seed):
    """Discs, squares, crosses and rings, of random colours and places, in noise."""
    draw, (y, x) = np.random.default_rng(seed), np.mgrid[:40, :48]
    for index in range(count):
        dy, dx, radius = (
            abs(y - draw.uniform(15, 25)),
            abs(x - draw.uniform(18, 30)),
            draw.uniform(7, 12),
        )
        distance, box = np.hypot(dy, dx) / radius, np.maximum(dy, dx) / radius
        cross = (box < 1) & (np.minimum(dy, dx) < radius / 3)
        shape = [distance < 1, box < 0.85, cross, abs(distance - 0.8) < 0.2][index % 4]
        pixels = 70 + shape[..., None] * draw.uniform(15, 120, 3) + draw.normal(0, 35, (40, 48, 3))
        (root / str(index % 4)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
            root / f"{index % 4}/{index}.jpg"
        )


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_a_model_learns_as_well_as_through_torchvision(tmp_path):
    write_shapes(tmp_path / "train", 1600, 0)
    write_shapes(tmp_path / "test", 1000, 1)
    ending = [v1.ToTensor(), v1.Normalize([0.3] * 3, [0.2] * 3)]
    steps = [
        v1.RandomResizedCrop(24, (0.5, 1)),
        v1.RandomHorizontalFlip(),
        v1.ColorJitter(0.2, 0.2),
    ]
    train = folder(tmp_path / "train", v1.Compose(steps + ending))
    test = folder(tmp_path / "test", v1.Compose([v1.Resize(26), v1.CenterCrop(24), *ending]))
    # Both models are judged on torchvision's pixels.
    ((images, labels),) = data.DataLoader(test, len(test))

    def accuracy(kind, seed, epochs=8):
        torch.manual_seed(seed)
        nn, layers = torch.nn, []
        for ins, outs in itertools.pairwise([3, 12, 24, 32]):
            layers += [nn.Conv2d(ins, outs, 3, 2, 1), nn.BatchNorm2d(outs), nn.ReLU()]
        model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 9, 4))
        loader, optimizer = kind(train, 32, True), torch.optim.Adam(model.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, epochs * len(loader))
        for batch, targets in itertools.chain.from_iterable(itertools.repeat(loader, epochs)):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch), targets).backward()
            optimizer.step()
            schedule.step()
        return float((model.eval()(images).argmax(1) == labels).float().mean())

    ours, theirs = (
        [accuracy(kind, seed) for seed in range(3)] for kind in (DataLoader, data.DataLoader)
    )
    print(f"accuracy through Opwell: {ours}; through torchvision: {theirs}")
    assert np.mean(theirs) > 0.85
    assert np.mean(ours) == pytest.approx(np.mean(theirs), abs=0.02)


def test_a_second_iterator_leaves_the_running_epoch_alone(paths):
    rows = [(path, index) for index, path in enumerate(paths)]
    loader, seen = DataLoader(rows, 2, num_workers=1, pipeline=DECODE, prefetch=1), []
    for _, labels in loader:
        seen += labels.tolist()
        if len(seen) == 4:
            assert next(iter(loader))[1].tolist() == [0, 1]
    assert seen == list(range(len(paths)))


def test_a_seed_decides_a_sampler_that_draws_for_each_batch(root):
    class Pairs:
        def __iter__(self):
            return (random.sample(range(23), 2) for _ in range(12))

        def __len__(self):
            return 12

    def loader():
        return DataLoader(folder(root, FIXED), batch_sampler=Pairs(), seed=0, prefetch=1)

    whole, first, second = list(loader()), loader(), loader()
    assert_same(itertools.islice(first, 5), whole[:5])
    second.load_state_dict(first.state_dict())
    assert_same(iter(second), whole[5:])


def test_grey_pillow_images_and_channels_last_results_keep_their_form(paths):
    grey, pipeline = [Image.open(paths[0]).convert("L")], opwell.Pipeline.from_torchvision
    assert next(iter(DataLoader(grey, pipeline=pipeline(v1.ToTensor())))).shape == (1, 1, 20, 24)
    loader = DataLoader(paths, 2, pipeline=DECODE, memory_format=torch.channels_last)
    assert next(iter(loader)).is_contiguous()
