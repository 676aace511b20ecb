"""Writes the TBL files beside it with TurboLoader's own writer, version 2.39.0."""

import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

COUNT = 8


def pixels(number):
    rows, columns, channels = np.indices((12, 16, 3))
    return ((rows // 4 * 60 + columns // 8 * 30 + channels * 40 + number * 9) % 256).astype("u1")


def main():
    from turboloader import SampleFormat, TblWriterV2

    for name, labelled in (("lz4-labelled.tbl", True), ("plain.tbl", False)):
        writer = TblWriterV2(str(Path(__file__).parent / name), enable_compression=labelled)
        for number in range(COUNT):
            kind = ["RAW_U8", "PNG", "WEBP", "JPEG"][number % 4]
            data = io.BytesIO(pixels(number).tobytes() if kind == "RAW_U8" else b"")
            if kind != "RAW_U8":
                image = Image.fromarray(pixels(number))
                image.save(data, kind, lossless=True, quality=100, subsampling=0)
            writer.add_sample(data.getvalue(), getattr(SampleFormat, kind), 16, 12)
            if labelled:
                writer.add_metadata(number, json.dumps({"id": number, "label": number % 3}))
        writer.finalize()


if __name__ == "__main__":
    main()
