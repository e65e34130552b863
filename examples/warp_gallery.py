"""Starts a private daemon, warps a photograph in several ways, and saves them as one picture."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import opwell

COLUMNS = 3
GAP = 8


def main(output: Path) -> None:
    photo = np.asarray(Image.open(Path(__file__).parent / "images/coffee.png").convert("RGB"))
    with opwell.serve() as client:
        for device in client.info().devices:
            print(f"The daemon is using {device.name} ({device.model}).")
        image = opwell.image
        perspective = [1.5, 0.9, -330, 0, 2.4, -110, 0, 0.003]
        tiling = [3, -1, 0, 1, 3, 0, 0, 0]
        pictures = {
            "the photograph": photo,
            "rotate": image.rotate(photo, 0.5, "bilinear"),
            "rotate, reflect": image.rotate(photo, -0.8, "bilinear", "reflect"),
            "shear_x": image.shear_x(photo, 0.4, replace=[30, 70, 110]),
            "transform": image.transform(photo, perspective, "bilinear", fill_value=235),
            "transform, periodic": image.transform(photo, tiling, "bilinear", "periodic"),
        }

    across, down = photo.shape[1] + GAP, photo.shape[0] + GAP
    size = (COLUMNS * across + GAP, len(pictures) // COLUMNS * down + GAP)
    sheet = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(sheet)
    for i, (title, picture) in enumerate(pictures.items()):
        x, y = GAP + i % COLUMNS * across, GAP + i // COLUMNS * down
        sheet.paste(Image.fromarray(picture), (x, y))
        draw.text((x + 12, y + 8), title, font_size=28, stroke_width=3, stroke_fill="black")
    sheet.save(output)
    print(f"Wrote {output.resolve()}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "warp_gallery.png"))
