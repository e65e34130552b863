"""`opwell run`, with Pillow and NumPy as the reference for every format."""

import io
import re
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import opwell
from tests.support.daemons import IMAGES, cli
from tests.support.data import noise, shifted

NOTHING = "translate:translations=0,0"
PHOTO = Image.open(IMAGES / "coffee.png").resize((61, 40))


@pytest.fixture
def run(cpu_daemon, tmp_path):
    def call(source, *ops, to="out.npy", check=True):
        flags = [f"--op={op}" for op in ops or [NOTHING]]
        done = cli(
            "run", *flags, source, "-o", tmp_path / to, address=cpu_daemon.address, check=check
        )
        if not check:
            assert done.returncode == 1
            return done.stderr
        return (
            np.load(tmp_path / to) if to.endswith(".npy") else np.array(Image.open(tmp_path / to))
        )

    return call


@pytest.fixture
def saved(tmp_path):
    def save(content, name="in.npy", **options):
        path = tmp_path / name
        if isinstance(content, np.ndarray):
            np.save(path, content)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            content.save(path, **options)
        return path

    return save


def pixels(picture):
    return np.atleast_3d(np.array(picture))


def test_a_photograph_turns_as_it_does_from_python(run, cpu_daemon):
    result = run(IMAGES / "coffee.png", "rotate:angles=0.5,interpolation=bilinear", to="out.png")
    with opwell.Client(cpu_daemon.address) as client:
        expected = opwell.image.rotate(
            Image.open(IMAGES / "coffee.png"), 0.5, "bilinear", client=client
        )
    assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("mode", "options", "read_as"),
    [
        ("RGB", {}, "RGB"),
        ("RGBA", {}, "RGBA"),
        ("L", {}, "L"),
        ("LA", {}, "LA"),
        ("1", {}, "L"),
        ("P", {}, "RGB"),
        ("P", {"transparency": 0}, "RGBA"),
        ("L", {"transparency": 100}, "LA"),
        ("RGB", {"transparency": PHOTO.getpixel((0, 0))}, "RGBA"),
    ],
)
def test_png_of_every_kind(run, saved, mode, options, read_as):
    path = saved(PHOTO.convert(mode), "in.png", **options)
    expected = np.array(Image.open(path).convert(read_as))
    assert_array_equal(run(path, to="out.PNG"), expected, strict=True)


def test_16_bit_png_keeps_its_depth(run, saved):
    deep = noise((9, 11), "uint16")
    path = saved(Image.fromarray(deep), "in.png")
    assert_array_equal(run(path), deep[..., None].astype(np.int32), strict=True)
    assert_array_equal(run(path, to="out.png"), deep)


@pytest.mark.parametrize(
    ("mode", "options"), [("RGB", {}), ("RGB", {"progressive": True}), ("L", {}), ("CMYK", {})]
)
def test_jpeg_of_every_kind(run, saved, mode, options):
    path = saved(PHOTO.convert(mode), "in.jpg", **options)
    expected = pixels(Image.open(path).convert(mode.replace("CMYK", "RGB")))
    np.testing.assert_allclose(run(path), expected, atol=1)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_jpeg_is_turned_upright(run, saved, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    path = saved(PHOTO, "in.jpg", exif=exif)
    np.testing.assert_allclose(run(path), pixels(ImageOps.exif_transpose(Image.open(path))), atol=1)


def test_the_content_decides_the_format_and_jpeg_can_be_written(run, saved):
    result = run(saved(PHOTO, "really a png.jpg", format="PNG"), to="out.jpeg")
    assert np.abs(result.astype(int) - pixels(PHOTO)).mean() < 3


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 5), (2, 5, 7, 3), (0, 5, 7, 3)])
@pytest.mark.parametrize("dtype", ["u1", "<f2", ">f4", "<i8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npy_of_every_kind(run, saved, shape, dtype, order):
    array = noise(shape, np.dtype(dtype).name)
    assert_array_equal(run(saved(array.astype(dtype, order))), array, strict=True)


def test_a_chain_with_lists_and_values_for_each_item(run, saved):
    images = noise((2, 5, 7, 3))
    shifts = saved(np.array([[1, 0], [2, 0]]), "shifts.npy")
    result = run(
        saved(images),
        f"translate:translations=@{shifts}",
        "translate: translations=[[1, 0], [2, 0]], fill_mode=CONSTANT",
        "shear_x:level=0,replace=5",
        "transform:output_shape=4,6,transforms=[1,0,0,0,1,0,0,0]",
    )
    assert_array_equal(result, [shifted(images[0], 2)[:4, :6], shifted(images[1], 4)[:4, :6]])


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("swirl", 'unknown op "swirl"; the ops are transform'),
        ("rotate", "angles is missing"),
        ("rotate:0.5", '"0.5" is not KEY=VALUE'),
        ("rotate:angle=1", "angle: there is no such key; the keys are angles"),
        ("rotate:angles=", '"" is not a number'),
        ("rotate:angles=90deg", 'angles: "90deg" is not a number'),
        ("rotate:angles=1,angles=2", "given twice"),
        ("rotate:angles=0,5", "angles has values for 2 items"),
        ("rotate:angles=1,fill_value=1,2", "is not one number"),
        ("rotate:angles=1,interpolation=cubic", 'interpolation is "cubic"'),
        ("rotate:angles=@absent.npy", "absent.npy: cannot read it"),
        ("translate:translations=[[1,2],[3]]", "regular list"),
        ("translate:translations=[1,2", "regular list"),
        ("translate:translations=[]", "regular list"),
        ("transform:transforms=1,2", "transforms has shape [2]"),
        ("transform:output_shape=nan,1", "nan is not an integer"),
    ],
)
def test_a_bad_op(run, op, message):
    assert message in run(IMAGES / "horse.png", op, check=False)


def huge_png():
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = struct.pack(">IIBBBBB", 100_000, 100_000, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + zlib.compress(b"\0"))


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"GIF89a", "not a PNG, JPEG or .npy"),
        ((IMAGES / "coffee.png").read_bytes()[:9000], "bad PNG"),
        ((IMAGES / "rocket.jpg").read_bytes()[:9000], "bad JPEG: it is truncated"),
        (b"\xff\xd8\xff", "bad JPEG"),
        (huge_png(), "100000x100000 is over the limit"),
        (npy(noise((9, 9)))[:-1], "has 80 bytes of data"),
        (npy(noise((9, 9)))[:20], "ends in its header"),
        (npy(np.array([["a"]])), 'type is "<U1"'),
        (npy(noise((9,))), "shape is [9]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(run, saved, content, message):
    error = run(saved(content, "broken"), check=False)
    assert "broken: " in error
    assert message in error


@pytest.mark.parametrize(
    ("array", "name", "message"),
    [
        (noise((4, 4)), "out.gif", "must end in .png"),
        (noise((4, 4), "float32"), "out.png", "not this float32 picture"),
        (noise((4, 4, 5)), "out.png", "cannot hold 5 channels"),
        (noise((4, 4, 4)), "out.jpg", "not 4 of uint8"),
        (noise((2, 4, 4, 3)), "out.png", "is not one picture"),
    ],
)
def test_an_output_that_cannot_be_written_leaves_the_old_file(run, saved, array, name, message):
    old = saved(b"old", name)
    assert message in run(saved(array), to=name, check=False)
    assert old.read_bytes() == b"old"


def test_a_missing_output_folder(run):
    assert "cannot write it: No such file" in run(
        IMAGES / "horse.png", to="no/out.png", check=False
    )


def test_data_arguments_come_from_files_or_from_lists(run, saved):
    images = noise((4, 5, 3), "float32")
    source, flow = saved(images), saved(np.tile(np.float32([0, 1]), (4, 5, 1)), "flow.npy")
    moved = np.concatenate([images[:, :1], images[:, :-1]], axis=1)
    assert_array_equal(run(source, f"dense_image_warp:flow=@{flow}"), moved)
    points = "interpolate_bilinear:query_points=[[1,2],[3,4]]"
    assert_array_equal(run(source, points), images[[1, 3], [2, 4]])
    assert_array_equal(run(source, f"blend:factor=0.5,image2=@{source},quantize=false"), images)
    still = "source_control_point_locations=[[1,2]],dest_control_point_locations=[[1,2]]"
    assert_array_equal(run(source, f"sparse_image_warp:{still},num_boundary_points=1"), images)
    assert_array_equal(run(source, "extract_patches:sizes=4,5")[0, 0], images.ravel())


def test_an_op_on_points_takes_a_list_of_them(run, saved):
    spline = "interpolate_spline:train_points=[[0],[2]],train_values=[[10],[30]]"
    queries = np.float32([[1], [3]])
    assert run(saved(queries), spline).tolist() == [[20], [40]]
    assert run(saved(queries[None]), spline).tolist() == [[[20], [40]]]


def test_a_folder_with_some_bad_files(cpu_daemon, tmp_path):
    source, out = tmp_path / "in", tmp_path / "in/out"
    (source / "sub").mkdir(parents=True)
    names = [f"{i}.png" for i in range(20)] + ["sub/é b.PNG"]
    for name in names:
        PHOTO.save(source / name, "PNG")
    (source / "cut.png").write_bytes((source / "0.png").read_bytes()[:200])
    (source / "notes.txt").write_text("not a picture")
    (source / "._0.png").write_text("nor this")
    for first in ([], ["--op=decode_image"]):
        done = cli(
            "run", source, "-o", out, *first, "--op=flip", address=cpu_daemon.address, check=False
        )
        assert (done.returncode, done.stdout) == (1, "Wrote 21 of 22 files\n")
        assert re.search(r"cut\.png: .*truncated", done.stderr)
        for name in names:
            assert_array_equal(pixels(Image.open(out / name)), pixels(PHOTO)[:, ::-1])


def test_several_files_never_overwrite_each_other_or_an_input(cpu_daemon, saved, tmp_path):
    def run(*arguments):
        return cli("run", "--op=flip", *arguments, address=cpu_daemon.address, check=False)

    png, jpeg = saved(PHOTO, "a.png"), saved(PHOTO, "a.jpg")
    assert "would be overwritten" in run(png, jpeg, "-o", tmp_path).stderr
    assert "would both be written" in run(png, jpeg, "-o", tmp_path / "out", "--format=npy").stderr
    assert "must be a folder" in run(png, jpeg, "-o", tmp_path / "b.png").stderr
    assert run(png, "-o", f"{tmp_path}/out/", "--format=npy").returncode == 0
    assert_array_equal(np.load(tmp_path / "out/a.npy"), pixels(PHOTO)[:, ::-1])


def test_a_spectral_op_takes_the_whole_array(run, saved):
    for shape in [(12,), (2, 3, 2, 2, 12)]:
        samples = noise(shape, "float64")
        np.testing.assert_allclose(
            run(saved(samples), "rfft:fft_length=9"), np.fft.rfft(samples, 9)
        )
