import struct
import tracemalloc
import zlib
from functools import partial

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin
from skimage.color import rgb2gray, rgba2rgb

from skpatchcode.io import load_images

assert_same = partial(np.testing.assert_array_equal, strict=True)


@pytest.mark.parametrize("suffix", [".png", ".PNG", ".tif", ".bmp", ".ppm", ".jp2"])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_eight_bit_files_keep_their_values(tmp_path, noise, suffix, channels):
    image, path = noise(5, 7, *channels), tmp_path / f"été à Nîmes{suffix}"
    Image.fromarray(image).save(path)
    assert_same(load_images(path), image[None])


def netpbm(image):
    header = b"P%d 7 5 65535\n" % (5 if image.ndim == 2 else 6)
    return header + image.astype(">u2").tobytes()


def plain_netpbm(image):
    header = b"P%d 7 5 65535\n" % (2 if image.ndim == 2 else 3)
    return header + " ".join(map(str, image.flat)).encode()


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize(
    "encode",
    [
        imagecodecs.png_encode,
        partial(imagecodecs.jpeg2k_encode, level=0),
        netpbm,
        plain_netpbm,
    ],
)
def test_sixteen_bits_are_kept(tmp_path, noise, encode, channels):
    image = noise(5, 7, *channels, dtype=np.uint16)
    (tmp_path / "no extension").write_bytes(encode(image))
    assert_same(load_images(tmp_path / "no extension"), image[None])


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("planarconfig", ["contig", "separate"])
def test_tiff_layouts(tmp_path, noise, dtype, byteorder, planarconfig):
    image = noise(5, 7, 3, dtype=dtype)
    tifffile.imwrite(
        tmp_path / "a.tif",
        image if planarconfig == "contig" else np.moveaxis(image, 2, 0),
        photometric="rgb",
        planarconfig=planarconfig,
        byteorder=byteorder,
        compression="lzw",
    )
    assert_same(load_images(tmp_path / "a.tif"), image[None])


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_upright(tmp_path, noise, suffix, orientation):
    picture, exif = Image.fromarray(noise(5, 7, 3)), Image.Exif()
    exif[0x0112] = orientation
    picture.save(path := tmp_path / f"a{suffix}", exif=exif)
    with Image.open(path) as stored:
        assert_same(load_images(path)[0], np.array(ImageOps.exif_transpose(stored)))


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("P", ".png"), ("P", ".gif"), ("P", ".tif"), ("CMYK", ".jpg"), ("CMYK", ".tif")],
)
def test_palettes_and_inks_become_rgb(tmp_path, noise, mode, suffix):
    picture = Image.frombytes("CMYK", (7, 5), noise(5, 7, 4).tobytes())
    if mode == "P":
        picture = picture.convert("RGB").quantize(16)
    picture.save(path := tmp_path / f"a{suffix}")
    with Image.open(path) as stored:
        assert_same(load_images(path)[0], np.array(stored.convert("RGB")))


@pytest.mark.parametrize("suffix", [".png", ".gif", ".tif"])
def test_a_grey_palette_gives_a_grey_image(tmp_path, noise, suffix):
    picture = Image.fromarray(indices := noise(5, 7))
    picture.putpalette([255 - i for i in range(256) for _ in "rgb"])
    picture.save(path := tmp_path / f"a{suffix}")
    assert_same(load_images(path)[0], 255 - indices)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("form", ["png", "unassalpha", "assocalpha"])
def test_transparency_is_blended_onto_white(tmp_path, noise, dtype, form):
    image, white = noise(5, 7, 4, dtype=dtype), np.iinfo(dtype).max
    expected, path = rgba2rgb(image) * white, tmp_path / "a"
    if form == "png":
        path.write_bytes(imagecodecs.png_encode(image))
    else:
        if form == "assocalpha":
            image[..., :3] = np.rint(image[..., :3] * (image[..., 3:] / white))
        tifffile.imwrite(
            path, image, photometric="rgb", extrasamples=[form], metadata=None
        )
    assert load_images(path).dtype == dtype
    np.testing.assert_allclose(load_images(path)[0], expected, atol=0.51)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_transparent_grey_level_becomes_white(tmp_path, dtype):
    Image.fromarray(dtype([[1, 2], [3, 2]])).save(tmp_path / "a.png", transparency=2)
    white = np.iinfo(dtype).max
    assert_same(load_images(tmp_path / "a.png")[0], dtype([[1, white], [3, white]]))


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_white_is_zero_tiff_is_inverted(tmp_path, noise, dtype):
    image = noise(5, 7, dtype=dtype)
    tifffile.imwrite(tmp_path / "a.tif", ~image, photometric="miniswhite")
    assert_same(load_images(tmp_path / "a.tif")[0], image)


def test_pages_are_images_but_thumbnails_are_not(tmp_path, noise):
    pages = [noise(5, 7), noise(9, 8)]
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(pages[0])
        tiff.write(noise(2, 2), subfiletype=1)
        tiff.write(pages[1])
    for loaded, page in zip(load_images(tmp_path / "a.tif"), pages, strict=True):
        assert_same(loaded, page)


@pytest.mark.parametrize(("form", "count"), [("GIF", 3), ("PNG", 3), ("MPO", 1)])
def test_frames_are_images_but_a_cameras_previews_are_not(tmp_path, form, count):
    first, *rest = (Image.new("L", (7, 5), level) for level in (10, 20, 30))
    first.save(tmp_path / "a", form, save_all=True, append_images=rest)
    assert load_images(tmp_path / "a")[:, 0, 0].tolist() == [10, 20, 30][:count]


def test_as_gray_keeps_type_and_units(tmp_path, noise):
    image = noise(5, 7, 3, dtype=np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(image))
    grey = load_images(tmp_path / "a.png", as_gray=True)
    assert grey.dtype == np.uint16
    np.testing.assert_allclose(grey[0], rgb2gray(image) * 65535, atol=0.51)


@pytest.mark.parametrize("side", [13_300, 60_000])
def test_a_huge_png_is_refused_from_its_header(tmp_path, noise, side):
    data = bytearray(imagecodecs.png_encode(noise(2, 2, 3, dtype=np.uint16)))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(ValueError, match=r"limit .* 175,000,000"):
        load_images(tmp_path / "a.png")


@pytest.mark.parametrize(("side", "limit"), [(60_000, "175,000,000"), (13_000, "GiB")])
def test_a_huge_tiff_is_refused_from_its_header(tmp_path, side, limit):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((2, 5, 5)))
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for page in tiff.pages:
            for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
                page.tags[tag].overwrite(side)
    with pytest.raises(ValueError, match=limit):
        load_images(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".gif", ".bmp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_truncated_picture_is_named(tmp_path, noise, suffix, share):
    Image.fromarray(noise(40, 40, 3)).save(path := tmp_path / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"cut{suffix}"):
        load_images(tmp_path)


def test_a_tiff_cut_between_pages_is_not_a_shorter_one(tmp_path, noise):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as tiff:
        for page in noise(3, 5, 7):
            tiff.write(page)
    with tifffile.TiffFile(path) as tiff:
        last_page = tiff.pages[2].offset
    path.write_bytes(path.read_bytes()[:last_page])
    with pytest.raises(ValueError, match="breaks off after 2 pages"):
        load_images(path)


def test_array_options_are_refused_for_pictures(tmp_path, noise):
    Image.fromarray(noise(5, 7)).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match="applies only to"):
        load_images(tmp_path / "a.png", image_shape=(7, 5))


def test_a_damaged_png_is_never_another_picture(tmp_path, noise):
    Image.fromarray(noise(5, 7, 3)).save(path := tmp_path / "a.png")
    sound = path.read_bytes()
    tracemalloc.start()
    try:
        for i in range(len(sound) - 12):  # The closing chunk holds nothing.
            path.write_bytes(sound[:i] + bytes([sound[i] ^ 0x7F]) + sound[i + 1 :])
            with pytest.raises(ValueError, match=r"a\.png"):
                load_images(path)
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("imagej", [False, True])
def test_a_stack_behind_one_header_keeps_all_its_images(tmp_path, noise, imagej):
    stack = noise(6, 5, 7, dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=imagej, truncate=True)
    assert_same(load_images(tmp_path / "a.tif"), stack)


def test_twelve_bits_are_inverted_within_their_range(tmp_path):
    packed, path = (
        np.uint8([[0x00, 0x0F, 0xFF], [0x00, 0x10, 0x5F]]),
        tmp_path / "a.tif",
    )
    tifffile.imwrite(path, packed, photometric="miniswhite", metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["ImageWidth"].overwrite(2)
        tiff.pages[0].tags["BitsPerSample"].overwrite(12)
    assert_same(load_images(path)[0], 4095 - np.uint16([[0, 0xFFF], [1, 0x5F]]))


def test_a_complex_tiff_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((5, 7), np.complex64))
    with pytest.raises(ValueError, match="complex"):
        load_images(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((5, 7, 4), np.uint8, {"extrasamples": ["unspecified"]}),
        ((8, 7, 6), np.uint16, {"extrasamples": ["unspecified"] * 3}),
        ((5, 7, 5), np.uint8, {"extrasamples": ["unassalpha", "unspecified"]}),
        ((5, 7, 4), np.float32, {}),
        ((5, 7, 4), np.uint16, {}),
        ((4, 5, 7), np.uint16, {"planarconfig": "separate"}),
        ((4, 5, 7), np.uint8, {"planarconfig": "separate"}),
    ],
)
def test_bands_are_neither_dropped_nor_blended(tmp_path, noise, shape, dtype, options):
    array = noise(*shape, dtype=dtype)
    options = {"photometric": "rgb", "planarconfig": "contig", **options}
    tifffile.imwrite(tmp_path / "a.tif", array, **options)
    assert_same(load_images(tmp_path / "a.tif").squeeze(), array)


def test_metamorph_planes(tmp_path, noise):
    planes = noise(5, 6, 8, dtype=np.uint16)
    per_plane = [1, 1, 2451545, 0, 2451545, 0] * 5
    tags = [(33628, 4, 2, (0, 0), True), (33629, 5, 15, per_plane, True)]
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, planes[0], metadata=None, extratags=tags)
    with tifffile.TiffFile(path, is_stk=False) as tiff:
        count_at = tiff.pages[0].tags[33629].offset + 4
    data = bytearray(path.read_bytes() + planes[1:].tobytes())
    data[count_at : count_at + 4] = struct.pack("=I", 5)  # The tag counts the planes.
    path.write_bytes(data)
    assert_same(load_images(path), planes)


@pytest.mark.parametrize("channels", [(), (3,), (4,)])
def test_twelve_bit_jpeg_2000_keeps_its_units(tmp_path, noise, channels):
    image = noise(5, 7, *channels, dtype=np.uint16) >> 4
    np.atleast_3d(image)[..., 3:] = 4095
    data = imagecodecs.jpeg2k_encode(image, level=0, bitspersample=12)
    (tmp_path / "a.jp2").write_bytes(data)
    assert_same(
        load_images(tmp_path / "a.jp2")[0], image[..., :3] if channels else image
    )


@pytest.mark.parametrize("channels", [(), (3,)])
def test_twelve_bit_netpbm_keeps_its_units(tmp_path, noise, channels):
    image = noise(5, 7, *channels, dtype=np.uint16) >> 4
    (tmp_path / "a.pnm").write_bytes(netpbm(image).replace(b"65535", b"4095", 1))
    assert_same(load_images(tmp_path / "a.pnm")[0], image)


def test_twelve_bit_jpeg(tmp_path, noise):
    data = imagecodecs.jpeg8_encode(noise(40, 48, dtype=np.uint16) >> 4)
    assert data[data.index(b"\xff\xc1") + 4] == 12  # The frame header's bit depth.
    (path := tmp_path / "a.jpg").write_bytes(data)
    assert_same(load_images(path)[0], imagecodecs.jpeg8_decode(data))
    path.write_bytes(data[:-100])
    with pytest.raises(ValueError, match="ends early"):
        load_images(path)


def test_damaged_exif_does_not_spoil_the_pixels(tmp_path, noise):
    picture, text = Image.fromarray(image := noise(5, 7)), PngImagePlugin.PngInfo()
    text.add_text("Raw profile type exif", "\nexif\n  4\nnot hex\n")
    picture.save(tmp_path / "a.png", pnginfo=text)
    picture.save(tmp_path / "b.png", exif=b"Exif\0\0II*\0\x08\0\0\0\xff")
    assert_same(load_images(tmp_path), np.stack([image, image]))


def test_opencvs_unlabelled_alpha(tmp_path, noise):
    image = noise(5, 7, 4)
    Image.fromarray(image).save(tmp_path / "a.png")
    Image.fromarray(image).save(path := tmp_path / "b.tif")
    path.write_bytes(path.read_bytes().replace(b"\x52\x01\3\0", b"\xff\xfe\3\0"))
    assert_same(*load_images(tmp_path))


def test_pages_keep_their_order_whatever_their_sizes(tmp_path, noise):
    pages = [noise(*shape) for shape in [(16, 16), (8, 8), *[(16, 16)] * 8]]
    for order in pages, [pages[0], pages[2], *pages[1:]]:
        with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
            for page in order:
                tiff.write(page, metadata=None)
        for loaded, page in zip(load_images(tmp_path / "a.tif"), order, strict=True):
            assert_same(loaded, page)


def test_ten_bit_avif_keeps_its_units(tmp_path, noise):
    image = noise(16, 24, 3, dtype=np.uint16) >> 6
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(image, bitspersample=10))
    assert_same(load_images(tmp_path / "a.avif")[0], image)


@pytest.mark.parametrize("odd", [(9, 8), (8, 9)])
def test_one_odd_page_among_many(tmp_path, noise, odd):
    pages = [noise(*(odd if i == 3 else (8, 8))) for i in range(10)]
    first, *rest = map(Image.fromarray, pages)
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest)
    for loaded, page in zip(load_images(tmp_path / "a.tif"), pages, strict=True):
        assert_same(loaded, page)


@pytest.mark.parametrize("bigtiff", [False, True])
@pytest.mark.parametrize("odd", ["photometric", "colormap"])
def test_one_page_among_many_with_other_colours(tmp_path, noise, odd, bigtiff):
    page, ramp = noise(8, 8), np.tile(np.arange(256, dtype=np.uint16) << 8, (3, 1))
    usual, reverse = {
        "photometric": ("minisblack", "miniswhite"),
        "colormap": (ramp, ramp[:, ::-1]),
    }[odd]
    with tifffile.TiffWriter(tmp_path / "a.tif", bigtiff=bigtiff) as tiff:
        for i in range(10):
            tiff.write(page, metadata=None, **{odd: reverse if i == 3 else usual})
    expected = [255 - page if i == 3 else page for i in range(10)]
    assert_same(load_images(tmp_path / "a.tif"), np.stack(expected))


def test_a_scanimage_stack_keeps_its_last_page(tmp_path, noise):
    pages = noise(20, 16, 16, dtype=np.uint16)
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for page in pages:
            tiff.write(page, metadata=None, description="state.configPath=''")
    assert_same(load_images(tmp_path / "a.tif"), pages)


def test_a_truncated_imagej_stack_is_not_a_shorter_one(tmp_path, noise):
    tifffile.imwrite(
        path := tmp_path / "a.tif", noise(6, 50, 70), imagej=True, truncate=True
    )
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(ValueError, match=r"a\.tif"):
        load_images(path)


def test_pages_that_imagejs_description_leaves_out(tmp_path, noise):
    stack = noise(3, 20, 30)
    description = "ImageJ=1.54\nimages=2\nslices=2\n"
    tifffile.imwrite(
        tmp_path / "a.tif",
        stack,
        description=description,
        metadata=None,
        photometric="minisblack",
    )
    assert_same(load_images(tmp_path / "a.tif"), stack)
