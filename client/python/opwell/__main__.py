"""The commands that need a Python pipeline. The `opwell` program has the others."""

import argparse
import json
import os
import runpy
import sys
from pathlib import Path
from typing import Any

import opwell


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m opwell", description=__doc__)
    sheet = parser.add_subparsers(required=True, dest="command").add_parser(
        "sheet", help="draw augmented samples, with a row for each image; needs Pillow"
    )
    sheet.add_argument(
        "recipe", metavar="FILE.py:NAME", help="a pipeline or a torchvision transform"
    )
    sheet.add_argument("images", nargs="+", type=Path)
    sheet.add_argument("-o", "--output", required=True, type=Path, help="the picture to write")
    sheet.add_argument("--masks", type=Path, help="a folder with NAME.png for each image NAME.*")
    for name, row in (("boxes", "[x1, y1, x2, y2]"), ("keypoints", "[x, y]")):
        sheet.add_argument(
            f"--{name}", type=Path, help=f"a JSON file that maps file names to lists of {row}"
        )
    sheet.add_argument("--draws", type=int, default=6, help="samples of each image (default 6)")
    sheet.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def _pipeline(recipe: str) -> opwell.Pipeline:
    file, _, name = recipe.rpartition(":")
    if not file:
        raise ValueError(f"the recipe is {recipe}; it must be FILE.py:NAME")
    # As when the file is run as a script.
    sys.path.insert(0, str(Path(file).parent))
    names = runpy.run_path(file)
    if name not in names:
        raise ValueError(f"{file} does not define {name}")
    if not isinstance(found := names[name], opwell.Pipeline):
        return opwell.Pipeline.from_torchvision(found)
    return found if found.takes_files else opwell.Pipeline().decode_image(3).then(found)


def _points(file: Path | None, images: list[Path]) -> Any:
    if file is None:
        return None
    by_name = json.loads(file.read_bytes())
    if not isinstance(by_name, dict) or not any(image.name in by_name for image in images):
        raise ValueError(f"{file} has no entry for any of the images, such as {images[0].name}")
    return [by_name.get(image.name, []) for image in images]


def _sheet(options: argparse.Namespace) -> None:
    from PIL import Image  # noqa: PLC0415

    images, output = options.images, options.output
    masks = options.masks and [options.masks / f"{image.stem}.png" for image in images]
    if output.exists() and any(os.path.samefile(output, x) for x in [*images, *(masks or [])]):
        raise ValueError(f"{output} is an input; write the sheet to another file")
    sheet = _pipeline(options.recipe).sheet(
        images,
        masks=masks,
        boxes=_points(options.boxes, images),
        keypoints=_points(options.keypoints, images),
        draws=options.draws,
        seed=options.seed,
    )
    Image.fromarray(sheet).save(output)


if __name__ == "__main__":
    try:
        _sheet(_arguments())
    except (opwell.Error, ImportError, OSError, ValueError) as error:
        sys.exit(f"opwell sheet: {error}")
